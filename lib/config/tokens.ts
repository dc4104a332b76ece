/** Whether text holds the CDK's placeholder for a value that is known only at deployment. */
export function hasToken(text: string): boolean {
  return text.includes('${Token[');
}

export function isListToken(text: string): boolean {
  return text.startsWith('#{Token[');
}

export const TOKEN_REFUSED = 'This must be known when the stack is synthesised, so it cannot hold a CDK token.';
