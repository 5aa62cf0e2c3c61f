/** The latest items of an endless list, up to a total weight. A reader keeps only the number of its next item. */
export class RingBuffer<Item> {
  readonly #capacity: number;
  readonly #items = new Map<number, { item: Item; weight: number }>();
  #weight = 0;
  /** The numbers of the oldest item kept, and of the next to come. */
  first = 0;
  end = 0;

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  push(item: Item, weight: number): void {
    this.#items.set(this.end++, { item, weight });
    this.#weight += weight;
    while (this.#weight > this.#capacity && this.#items.size > 1) {
      this.#weight -= this.#items.get(this.first)?.weight ?? 0;
      this.#items.delete(this.first++);
    }
  }

  at(number: number): Item | undefined {
    return this.#items.get(number)?.item;
  }

  clear(): void {
    this.#items.clear();
    this.#weight = 0;
    this.first = this.end;
  }
}
