import { defineConfig } from 'vite';
import { ADD_SLASH } from '../src/routes/resources/pages.ts';

export default defineConfig({
  // Relative URLs keep the pages working under a proxy's path prefix.
  base: './',
  plugins: [
    {
      name: 'add-slash',
      transformIndexHtml: (_, { path }) => (path === '/index.html' ? [{ tag: 'script', children: ADD_SLASH }] : []),
    },
  ],
  build: {
    outDir: '../dist/web',
    emptyOutDir: true,
    // The Content-Security-Policy allows no inline script and no font in a data URL.
    assetsInlineLimit: 0,
    modulePreload: { polyfill: false },
    // Older targets get a stand-in for `light-dark()` that cannot give one part of the page its own scheme.
    cssTarget: ['chrome123', 'firefox120', 'safari17.5'],
    license: { fileName: 'licenses.md' },
    rolldownOptions: { input: ['index.html', 'docs.html'].map((page) => `${import.meta.dirname}/${page}`) },
  },
});
