import { Postgres } from '../support/postgres.ts';

export default async function setup() {
  const postgres = await Postgres.create('fsync=off', 'max_connections=500');
  process.env.TEST_POSTGRES_URL = postgres.url;
  return () => postgres.dispose();
}
