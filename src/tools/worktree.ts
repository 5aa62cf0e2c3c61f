export const findGitDir = async (_workdir: string, _dataDir: string): Promise<string | null> => null;
