// Makes small PDFs. A page is its lines of text, or the parts of its dictionary and its content stream.

interface Page {
  stream?: string | Buffer;
  /** More entries for the stream's dictionary, and for the page's. */
  filter?: string;
  entries?: string;
}

const HELVETICA = '<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>';

function streamOf(text: string): string {
  const lines = text.split('\n').map((line) => `(${line}) '`);
  return `BT /F 2 Tf 3 TL 10 9000 Td ${lines.join('\n')} ET`;
}

export function pdf(pages: (string | Page)[], { font = HELVETICA, trailer = '', more = [] as string[] } = {}): Buffer {
  const firstPage = 4 + more.length;
  const kids = pages.map((_, i) => `${firstPage + 2 * i} 0 R`).join(' ');
  const objects = [
    '<< /Type /Catalog /Pages 2 0 R >>',
    `<< /Type /Pages /Kids [${kids}] /Count ${pages.length} /MediaBox [0 0 9000 9000] /Resources << /Font << /F 3 0 R >> >> >>`,
    font,
    ...more,
    ...pages.flatMap((page, i) => {
      const { stream = '', filter = '', entries = '' } = typeof page === 'string' ? { stream: streamOf(page) } : page;
      return [
        `<< /Type /Page /Parent 2 0 R /Contents ${firstPage + 2 * i + 1} 0 R ${entries} >>`,
        streamObject(stream.toString('latin1'), filter),
      ];
    }),
  ];
  let file = '%PDF-1.4\n';
  let rows = '0000000000 65535 f \n';
  for (const [i, object] of objects.entries()) {
    rows += `${String(file.length).padStart(10, '0')} 00000 n \n`;
    file += `${i + 1} 0 obj\n${object}\nendobj\n`;
  }
  const size = objects.length + 1;
  const end = `trailer\n<< /Size ${size} /Root 1 0 R ${trailer} >>\nstartxref\n${file.length}\n%%EOF\n`;
  return Buffer.from(`${file}xref\n0 ${size}\n${rows}${end}`, 'latin1');
}

export const streamObject = (data: string, entries = '') =>
  `<< /Length ${data.length} ${entries} >>\nstream\n${data}\nendstream`;

/** A PDF that is never parsed to its end: each of 40 drawings draws the next one twice. */
export function endlessPdf(): Buffer {
  const resources = (next: number) => `/Resources << /XObject << /X ${next} 0 R >> /Font << /F 3 0 R >> >>`;
  const form = (i: number) => `/Subtype /Form /BBox [0 0 9 9] ${resources(i + 5)}`;
  const more = Array.from({ length: 40 }, (_, i) =>
    streamObject(i < 39 ? '/X Do /X Do' : 'BT /F 2 Tf (a) Tj ET', form(i)),
  );
  return pdf([{ stream: '/X Do', entries: resources(4) }], { more });
}

export const documentOf = (bytes: Buffer | string, more = {}) => ({
  type: 'document',
  source: { type: 'base64', media_type: 'application/pdf', data: Buffer.from(bytes).toString('base64') },
  ...more,
});
