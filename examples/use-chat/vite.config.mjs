// The page and the API share an origin this way, so Midturn needs no CORS setting.
const midturn = {
  target: process.env.MIDTURN_URL ?? 'http://127.0.0.1:8787',
  // Vite would leave the page's stream open when the server's is cut.
  configure: (proxy) => proxy.on('proxyRes', (answer, _, response) => answer.on('error', () => response.destroy())),
};

export default { server: { proxy: { '/chat': midturn, '/sessions': midturn } } };
