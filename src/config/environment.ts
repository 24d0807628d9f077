const REFERENCE = /\$\$\{|\$\{([^}]*)(\}?)/g;

/** Replaces `${NAME}` and `${NAME:-default}`. `$${` escapes. Throws an Error that names the cause. */
export function expandEnvironment(text: string): string {
  return text.replace(REFERENCE, (_, inside: string | undefined, closing: string) => {
    if (inside === undefined) return '${';
    const parts = /^([A-Za-z_]\w*)(?::-(.*))?$/s.exec(inside);
    if (!parts || !closing || inside.includes('${')) {
      throw new Error(`write a variable as \${NAME} or \${NAME:-default}, and a literal "\${" as "$\${"`);
    }
    const [, name, fallback] = parts;
    const value = Object.hasOwn(process.env, name) ? process.env[name] : undefined;
    if (fallback !== undefined) return value || fallback;
    if (value === undefined) throw new Error(`the environment variable ${name} is not set`);
    return value;
  });
}
