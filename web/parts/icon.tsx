const PATHS = {
  attach: 'M12.5 7.5 8 12a2.8 2.8 0 0 1-4-4l5-5a1.8 1.8 0 0 1 2.6 2.6L7 10.2',
  back: 'M10 3 5 8l5 5',
  bell: 'M3 11.5h10l-1.25-2V6.5a3.75 3.75 0 0 0-7.5 0v3zM7 14h2',
  changes: 'M8 2.5v7M4.5 6h7m-7 7h7',
  close: 'm4 4 8 8m0-8-8 8',
  down: 'M8 3v10m-4-4 4 4 4-4',
  file: 'M4 2h5l3 3v9H4z',
  folder: 'M2 3.5h4.5L8 5.5h6v7H2z',
  interrupt: 'M4 4h8v8H4z',
  pause: 'M5.5 3.5v9m5-9v9',
  phone: 'M4.5 1.75h7v12.5h-7zM7.5 11.5h1',
  plus: 'M8 3v10M3 8h10',
  resume: 'm5 3.5 7 4.5-7 4.5z',
  settings: 'M2 5h12M2 11h12M6 3v4m4 2v4',
  steer: 'M6.5 14V2m6 12c0-5-6-3-6-7M3 5.5 6.5 2 10 5.5',
  theme: 'M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2v12',
};

export function Icon({ name }: { name: keyof typeof PATHS }) {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
