/** Makes a function that runs a translation and returns its result, or the error of this kind that stopped it. */
export function catching<Failure>(kind: new (...args: never[]) => Failure) {
  return <T>(translate: () => T): T | Failure => {
    try {
      return translate();
    } catch (error) {
      if (error instanceof kind) return error;
      throw error;
    }
  };
}
