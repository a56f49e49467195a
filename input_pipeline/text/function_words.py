"""Words that name nothing in a picture, as the tokenizer writes them."""

ENGLISH_FUNCTION_WORDS = frozenset(
    """
    a an the this that these those some any each every another other others both all several no
    i you he she it we they me him her us them my your his its our their himself herself itself
    themselves who whom whose which what where when how there here
    am is are was were be been being has have had having do does did can could will would may
    might should 's 're 've 'll 'd 'm n't not
    and or but nor so as if than then while whilst because also very just too
    about above across after against along alongside amid among amongst around at atop away before
    behind below beneath beside besides between beyond by down during for from in inside into like
    near next of off on onto out outside over past through to together toward towards under
    underneath up upon with within without
    """.split()  # noqa: SIM905
)
# Particles, pronouns, words of place and measure words: as characters, and as segmented words.
CHINESE_FUNCTION_WORDS = frozenset(
    """
    的 了 着 在 是 有 和 与 及 或 把 被 从 向 往 对 给 正 也 都 很 这 那 他 她 它 们 其 之
    上 下 里 中 前 后 旁 边 一 个 只 位 名 条 些 件 辆
    一个 一只 一位 一名 一条 一些 一件 一辆
    正在 他们 她们 它们 这个 那个 上面 下面 里面 前面 后面 旁边
    """.split()  # noqa: SIM905
)
FUNCTION_WORDS = ENGLISH_FUNCTION_WORDS | CHINESE_FUNCTION_WORDS
