/** A PDF in base64 with these lines, 50 to a page. Characters that its syntax reserves are left out. */
export function pdfOf(lines) {
  const pages = Array.from({ length: Math.ceil(lines.length / 50) }, (_, i) => lines.slice(50 * i, 50 * i + 50));
  const font = '/Resources << /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >>';
  const kids = pages.map((_, i) => `${3 + 2 * i} 0 R`).join(' ');
  const objects = [
    '<< /Type /Catalog /Pages 2 0 R >>',
    `<< /Type /Pages /Kids [${kids}] /Count ${pages.length} /MediaBox [0 0 900 800] ${font} >>`,
    ...pages.flatMap((page, i) => {
      const shown = page.map((line) => `(${line.replace(/[()\\]|[^ -~]/g, '')}) '`);
      const text = `BT /F 9 Tf 14 TL 20 780 Td ${shown.join('\n')} ET`;
      return [
        `<< /Type /Page /Parent 2 0 R /Contents ${4 + 2 * i} 0 R >>`,
        `<< /Length ${text.length} >>\nstream\n${text}\nendstream`,
      ];
    }),
  ];
  let [file, offsets] = ['%PDF-1.4\n', '0000000000 65535 f \n'];
  for (const [i, object] of objects.entries()) {
    offsets += `${String(file.length).padStart(10, '0')} 00000 n \n`;
    file += `${i + 1} 0 obj\n${object}\nendobj\n`;
  }
  const size = objects.length + 1;
  const trailer = `trailer\n<< /Size ${size} /Root 1 0 R >>\nstartxref\n${file.length}\n%%EOF\n`;
  return btoa(`${file}xref\n0 ${size}\n${offsets}${trailer}`);
}
