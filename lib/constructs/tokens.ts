/** How the CDK writes a token inside a string. */
export const TOKEN_PATTERN = String.raw`\$\{Token\[[\w.:-]+\]\}`;
