/** What a hook or `git rebase --exec` sets to name its own repository, and the traces that would print credentials. */
const UNWANTED =
  /^GIT_(DIR|WORK_TREE|COMMON_DIR|INDEX_FILE|PREFIX|NAMESPACE|(ALTERNATE_)?OBJECT_DIRECTOR\w+|TRACE\w*|CURL_VERBOSE)$/;

export type GitSetting = readonly [key: string, value: string];

/** An environment in which git never prompts, and has `settings` over the user's own without a file or an argument. */
export function gitEnvironment(env: NodeJS.ProcessEnv, settings: readonly GitSetting[] = []): NodeJS.ProcessEnv {
  const inherited = Number(env.GIT_CONFIG_COUNT ?? 0);
  return {
    ...Object.fromEntries(Object.entries(env).filter(([name]) => !UNWANTED.test(name))),
    ...Object.fromEntries(
      settings.flatMap(([key, value], index) => [
        [`GIT_CONFIG_KEY_${inherited + index}`, key],
        [`GIT_CONFIG_VALUE_${inherited + index}`, value],
      ]),
    ),
    GIT_CONFIG_COUNT: String(inherited + settings.length),
    GIT_TERMINAL_PROMPT: '0',
    GIT_ASKPASS: '',
    SSH_ASKPASS_REQUIRE: 'never',
    GCM_INTERACTIVE: 'never',
    LC_ALL: 'C',
  };
}
