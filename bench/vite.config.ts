// Bundles the relay just as the `midturn` command is bundled.
import { mergeConfig } from 'vite';
import command from '../vite.cli.config.ts';

export default mergeConfig(command, { build: { ssr: 'bench/relay.mjs', outDir: 'bench/dist' } });
