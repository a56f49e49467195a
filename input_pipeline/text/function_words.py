"""English words that name nothing in a picture, as the tokenizer writes them."""

FUNCTION_WORDS = frozenset(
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
