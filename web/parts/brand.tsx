import { useLayoutEffect } from 'preact/hooks';
import icon from '../icon.svg';
import { Icon } from './icon.tsx';
import { useStored } from './storage.ts';

export function Brand({ href }: { href: string }) {
  return (
    <a class="brand" href={href}>
      <img src={icon} alt="" width="28" height="28" />
      Midturn
    </a>
  );
}

const NEXT = { auto: 'light', light: 'dark', dark: 'auto' } as const;

export function ThemeSwitch() {
  const [theme, update] = useStored<keyof typeof NEXT>('localStorage', 'theme', 'auto');
  useLayoutEffect(() => document.documentElement.setAttribute('data-theme', theme), [theme]);
  return (
    <button type="button" class="link theme" aria-label={`Theme: ${theme}`} onClick={() => update(() => NEXT[theme])}>
      <Icon name="theme" />
      {theme}
    </button>
  );
}
