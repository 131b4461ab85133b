export type Query = Record<string, string | number | boolean | undefined>;

export function withQuery(path: string, query: Query): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  return given.length ? `${path}?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : path;
}

/** Only an absolute web address may become a link. */
export const isWebAddress = (text: string): boolean => /^https?:\/\//i.test(text) && URL.canParse(text);

/** Its words cannot hide where it leads. Nor can an address, by a user name or a look-alike letter. */
export function linkText(address: string, words: string): string {
  const { origin, host } = new URL(address);
  return words === address && `${address}/`.startsWith(`${origin}/`) ? address : `${words} (${host})`;
}
