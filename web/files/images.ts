import type { ImageBlock } from '../../src/protocol/content.ts';
import { imageTypeOf, MAX_SIDE, type MediaType, SIGNATURE_BYTES } from '../../src/protocol/images.ts';

/** A larger image is encoded again, so that a photo is quick to send. */
const LARGEST_BYTES = 1_000_000;
/** The server would scale an image to this size in any case. */
const LONGEST_SIDE = 2000;
/** An oversized image that is this much longer than wide, as a whole page's screenshot is, is illegible once scaled. */
const NARROWEST_RATIO = 3;

function dataUrlOf(file: File): Promise<string> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

function scaledDataUrlOf(image: ImageBitmap): string {
  const scale = Math.min(1, LONGEST_SIDE / Math.max(image.width, image.height));
  const [width, height] = [Math.ceil(image.width * scale), Math.ceil(image.height * scale)];
  const canvas = Object.assign(document.createElement('canvas'), { width, height });
  const context = canvas.getContext('2d');
  if (!context) throw new Error('This browser cannot scale it down.');
  // JPEG has no transparency, and would make transparent parts black.
  context.fillStyle = 'white';
  context.fillRect(0, 0, width, height);
  context.drawImage(image, 0, 0, width, height);
  return canvas.toDataURL('image/jpeg', 0.85);
}

const blockOf = (media_type: MediaType, url: string): ImageBlock => ({
  type: 'image',
  source: { type: 'base64', media_type, data: url.slice(url.indexOf(',') + 1) },
});

/**
 * A block that the server will take, or undefined if the file is no readable image. An image that is very long, or is
 * not what its name says, also gives undefined if it can go as a file instead.
 */
export async function imageBlockOf(file: File, canBeFile: boolean): Promise<ImageBlock | undefined> {
  const type = imageTypeOf(new Uint8Array(await file.slice(0, SIGNATURE_BYTES).arrayBuffer()));
  if (!type || (type !== file.type && canBeFile)) return undefined;
  const image = await createImageBitmap(file).catch(() => undefined);
  if (!image) return undefined;
  try {
    const [short, long] = [Math.min(image.width, image.height), Math.max(image.width, image.height)];
    if (long > MAX_SIDE && long > short * NARROWEST_RATIO && canBeFile) return undefined;
    if (long > MAX_SIDE || file.size > LARGEST_BYTES) return blockOf('image/jpeg', scaledDataUrlOf(image));
    return blockOf(type, await dataUrlOf(file));
  } finally {
    image.close();
  }
}
