// The page and the API share an origin this way, so Midturn needs no CORS setting.
const midturn = process.env.MIDTURN_URL ?? 'http://127.0.0.1:8787';

export default { server: { proxy: { '/chat': midturn, '/sessions': midturn } } };
