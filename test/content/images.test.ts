import { createHash } from 'node:crypto';
import sharp from 'sharp';
import { describe, expect, it } from 'vitest';
import { admitImage } from '../../src/content/images.ts';
import { start } from '../support/harness.ts';
import { imagesOf } from '../support/rules.ts';

const FORMATS = ['jpeg', 'png', 'gif', 'webp'] as const;

const block = (format: string, data: Buffer | string) => ({
  type: 'image',
  source: { type: 'base64', media_type: `image/${format}`, data: data.toString('base64') },
});
const open = ({ source }) => sharp(Buffer.from(source.data, 'base64'));
const plain = (width: number, height: number, background = 'red') =>
  sharp({ create: { width, height, channels: 4, background } });
/** A picture that does not compress, and is the same every time. */
const noise = (width: number, height: number) =>
  sharp(createHash('shake256', { outputLength: width * height * 3 }).digest(), { raw: { width, height, channels: 3 } });
const refusal = (cause: RegExp) => ({ code: 'invalid_request', message: expect.stringMatching(cause) });

describe.each(['caller', 'tool'] as const)('from a %s', (source) => {
  it.each(FORMATS)('a good small %s comes back byte for byte', async (format) => {
    const image = block(format, await plain(2000, 30).toFormat(format).toBuffer());
    expect(await admitImage(image, source)).toEqual(image);
  });

  it('base64 may have line breaks, no padding or the URL alphabet', async () => {
    const bytes = await noise(21, 20).png().toBuffer();
    const lines = bytes.toString('base64').replace(/.{1,76}/g, '$&\n');
    for (const data of [lines, lines.replaceAll('\n', '\r\n'), bytes.toString('base64url')]) {
      expect(await admitImage(block('png', data), source)).toEqual(block('png', bytes));
    }
  });

  it.each([
    ['', /image.*empty/],
    ['not base64!', /image.*base64/],
    ['iVBO=Rw0K', /image.*base64/],
    ['iVBOR', /image.*base64/],
    ['data:image/png;base64,iVBORw0K', /image.*data: URL/],
    [btoa('<svg xmlns="http://www.w3.org/2000/svg" width="1" height="1"/>'), /image is not a JPEG, PNG, GIF or WebP/],
    [btoa('\x89PNG\r\n\x1a\n and then no picture'), /image.*cannot be decoded/],
  ])('the data %j is refused with the cause', async (data, cause) => {
    await expect(admitImage(block('png', data), source)).rejects.toMatchObject(refusal(cause));
  });

  it.each(FORMATS)('a %s that is cut short is refused, small or large', async (format) => {
    for (const width of [100, 2100]) {
      const bytes = await noise(width, 64).toFormat(format).toBuffer();
      for (const share of [0.5, 0.98]) {
        const cut = block(format, bytes.subarray(0, Math.floor(bytes.length * share)));
        await expect(admitImage(cut, source)).rejects.toMatchObject(refusal(/image is cut short/));
      }
    }
  });

  it.each(FORMATS)('a %s over 2000 px is scaled down in proportion', async (format) => {
    const image = await admitImage(block(format, await plain(100, 2500).toFormat(format).toBuffer()), source);
    const found = await open(image).metadata();
    expect([found.width, found.height, `image/${found.format}`]).toEqual([80, 2000, image.source.media_type]);
  });
});

it('bytes that belie their media_type are refused from a caller, and relabelled from a tool', async () => {
  const bytes = await plain(8, 8).jpeg().toBuffer();
  const cause = /image's media_type is image\/png, but its bytes are image\/jpeg/;
  await expect(admitImage(block('png', bytes), 'caller')).rejects.toMatchObject(refusal(cause));
  expect(await admitImage(block('png', bytes), 'tool')).toEqual(block('jpeg', bytes));
});

it('over 8000 px is refused from a caller, and scaled down from a tool', async () => {
  const image = block('png', await plain(8001, 1).png().toBuffer());
  await expect(admitImage(image, 'caller')).rejects.toMatchObject(refusal(/image is 8001×1 px/));
  expect(await open(await admitImage(image, 'tool')).metadata()).toMatchObject({ width: 2000, height: 1 });
});

it('over 10 MB is refused from a caller, and made lighter from a tool', async () => {
  const image = block('png', await noise(1900, 1900).png({ compressionLevel: 0 }).toBuffer());
  await expect(admitImage(image, 'caller')).rejects.toMatchObject(refusal(/image.*10 MB/));
  expect((await admitImage(image, 'tool')).source.data.length).toBeLessThan(5_000_000);
});

it('a file under 10 MB whose base64 is over it is made lighter', async () => {
  const image = block('png', await noise(1700, 1700).png({ compressionLevel: 0 }).toBuffer());
  expect((await admitImage(image, 'caller')).source.data.length).toBeLessThan(5_000_000);
});

it('a small file that declares a huge picture is refused before it is decoded', async () => {
  const bytes = await plain(8, 8).jpeg().toBuffer();
  bytes.writeUInt32BE(0x7000_7000, bytes.indexOf('ffc0', 'hex') + 5);
  await expect(admitImage(block('jpeg', bytes), 'tool')).rejects.toMatchObject(refusal(/image is 28672×28672 px/));
});

it('a photo taken upright stays upright', async () => {
  const leftHalf = { input: await plain(2016, 3024, 'white').png().toBuffer(), left: 0, top: 0 };
  const photo = plain(4032, 3024, 'black').composite([leftHalf]).withMetadata({ orientation: 6 });
  const scaled = open(await admitImage(block('jpeg', await photo.jpeg().toBuffer()), 'caller'));
  const { width, height, orientation } = await scaled.metadata();
  expect([width, height, orientation]).toEqual([1500, 2000, undefined]);
  const pixels = await scaled.greyscale().raw().toBuffer();
  expect([pixels[0], pixels[1499], pixels.at(-1500), pixels.at(-1)]).toEqual([255, 255, 0, 0]);
});

it('a scaled drawing stays lossless and transparent', async () => {
  const scaled = await admitImage(block('png', await plain(3000, 30, '#0000').png().toBuffer()), 'caller');
  expect(scaled.source.media_type).toBe('image/png');
  expect((await open(scaled).stats()).isOpaque).toBe(false);
});

it('a 21st phone photo does not break its session', async () => {
  const app = await start();
  const session = await app.session();
  const photo = block('jpeg', await plain(4032, 3024).jpeg().toBuffer());
  for (const count of [20, 1]) {
    const turn = await session.ok('POST', '/turns?wait=true', { content: Array(count).fill(photo) });
    expect(turn.status).toBe('completed');
  }
  expect(imagesOf(app.model.last.parts.map((part) => part.block))).toHaveLength(21);
});

it("a tool's broken image does not break its session", async () => {
  const app = await start();
  const session = await app.session();
  const mislabelled = block('png', await plain(8, 8).jpeg().toBuffer());
  app.model.script({ tools: [app.hold.returns([block('png', 'AAAA')]), app.hold.returns([mislabelled])] });
  expect((await session.run()).status).toBe('completed');
  expect(imagesOf(app.model.last.last).map(({ source }) => source.media_type)).toEqual(['image/jpeg']);
  expect(JSON.stringify(app.model.last.last[0])).toContain('not a JPEG, PNG, GIF or WebP');
});
