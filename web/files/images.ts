import type { ImageBlock } from '../../src/protocol/content.ts';

type MediaType = ImageBlock['source']['media_type'];

const TYPES: string[] = ['image/jpeg', 'image/png', 'image/gif', 'image/webp'] satisfies MediaType[];
/** A larger image is encoded again, so that a photo is quick to send and fits in the browser's storage. */
const LARGEST_BYTES = 1_000_000;
/** The server would scale an image to this size in any case. */
const LONGEST_SIDE = 2000;

export const isImage = (file: File): boolean => TYPES.includes(file.type);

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

export async function imageBlockOf(file: File): Promise<ImageBlock> {
  const image = await createImageBitmap(file).catch(() => Promise.reject(new Error('It is not a readable image.')));
  const isLarge = file.size > LARGEST_BYTES;
  const url = isLarge ? scaledDataUrlOf(image) : await dataUrlOf(file);
  image.close();
  const media_type = isLarge ? 'image/jpeg' : (file.type as MediaType);
  return { type: 'image', source: { type: 'base64', media_type, data: url.slice(url.indexOf(',') + 1) } };
}
