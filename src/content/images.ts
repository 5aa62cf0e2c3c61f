import type { Sharp } from 'sharp';
import type { ImageBlock } from '../protocol/content.ts';
import { Refusal } from '../protocol/errors.ts';
import { imageTypeOf, MAX_SIDE, type MediaType } from '../protocol/images.ts';
import { messageOf } from '../protocol/text.ts';
import { Slots } from '../slots.ts';

/** Decoding takes one of Node's four threads for the file system, and a commit's sync must not wait for those. */
const decoders = new Slots(2);

/** The model API's limit for one image. */
const MAX_BYTES = 10_000_000;
/** The limit of a side once a request contains more than 20 images, as any session may come to. */
const SAFE_SIDE = 2000;
/** A small file can declare a huge picture, so even a tool's is refused beyond this. */
const MAX_PIXELS = 2 ** 27;
/** A scaled picture that is heavier than this as a PNG is a photograph, and is sent again with every request. */
const MAX_LOSSLESS_BYTES = 1_000_000;

function refuse(detail: string): never {
  throw new Refusal('invalid_request', detail);
}

/**
 * Returns an image that the model API will take in every later request, or refuses it: one bad stored block would break
 * its session for good. A caller can be told what to change. A tool cannot, so its image is mended where possible.
 */
export async function admitImage(block: ImageBlock, source: 'caller' | 'tool'): Promise<ImageBlock> {
  const bytes = decodeBase64(block.source.data);
  const type = typeOf(bytes);
  if (source === 'caller' && type !== block.source.media_type) {
    refuse(`The image's media_type is ${block.source.media_type}, but its bytes are ${type}. Change the media_type.`);
  }
  if (source === 'caller' && bytes.length > MAX_BYTES) {
    refuse(`The image has ${bytes.length} bytes, and the limit is 10 MB. Send a smaller one.`);
  }

  const { default: sharp } = await import('sharp');
  const { width, height } = await decoding(() => sharp(bytes, { limitInputPixels: false }).metadata());
  const side = Math.max(width, height);
  if (source === 'caller' ? side > MAX_SIDE : width * height > MAX_PIXELS) {
    refuse(`The image is ${width}×${height} px, and the limit is ${MAX_SIDE} px a side. Scale it down.`);
  }

  // Cameras often write slightly malformed files, so a decoder's warning is no reason to refuse.
  const picture = sharp(bytes, { failOn: 'error', autoOrient: true });
  const whole = imageBlock(type, bytes);
  if (side > SAFE_SIDE || whole.source.data.length > MAX_BYTES) return decoding(() => shrink(picture, type));
  // Only reading every pixel shows that none is missing.
  await decoding(() => picture.extractChannel(0).raw().toBuffer());
  return whole;
}

/** Node's decoder skips what it does not know, so the text is checked first. Line breaks and no padding are fine. */
function decodeBase64(data: string): Buffer {
  if (data.startsWith('data:')) refuse('The image\'s data is a data: URL. Send only the base64 after its ",".');
  const digits = data.replace(/\s+/g, '').replace(/==?$/, '');
  if (digits === '') refuse("The image's data is empty. Send the file's bytes as base64.");
  if (/[^\w+/-]/.test(digits) || digits.length % 4 === 1) refuse("The image's data is not valid base64.");
  return Buffer.from(digits, 'base64');
}

function typeOf(bytes: Buffer): MediaType {
  return (
    imageTypeOf(bytes) ?? refuse('The image is not a JPEG, PNG, GIF or WebP file, whatever its media_type. Convert it.')
  );
}

async function decoding<T>(work: () => Promise<T>): Promise<T> {
  const release = await decoders.take();
  try {
    return await work();
  } catch (error) {
    const cause = messageOf(error).trim().split('\n')[0];
    return refuse(`The image is cut short or damaged, and cannot be decoded (${cause}). Send the whole file.`);
  } finally {
    release();
  }
}

/** Screenshots and drawings stay lossless, so that their text stays sharp. An animation keeps its first frame. */
async function shrink(picture: Sharp, type: MediaType): Promise<ImageBlock> {
  const scaled = picture.resize(SAFE_SIDE, SAFE_SIDE, { fit: 'inside', withoutEnlargement: true });
  if (type !== 'image/jpeg') {
    const lossless = await scaled.png().toBuffer();
    if (lossless.length <= MAX_LOSSLESS_BYTES) return imageBlock('image/png', lossless);
  }
  return imageBlock('image/jpeg', await scaled.flatten({ background: 'white' }).jpeg({ quality: 85 }).toBuffer());
}

const imageBlock = (media_type: MediaType, bytes: Buffer): ImageBlock => ({
  type: 'image',
  source: { type: 'base64', media_type, data: bytes.toString('base64') },
});
