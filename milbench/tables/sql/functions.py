"""The functions that a user's SQL may call. Each answers from its arguments alone, so a result can be repeated."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These take a column of numbers as the text that it is written as, so 007 keeps its zeros. ~~ is LIKE.
OF_TEXTS = _names(
    "|| ~~ !~~ ~~* !~~* ~~~ ^@ like_escape not_like_escape ilike_escape not_ilike_escape concat concat_ws contains "
    "starts_with ends_with prefix suffix instr strpos position length len char_length lower upper lcase ucase trim "
    "ltrim rtrim replace translate reverse strip_accents ascii unicode md5 sha256 regexp_matches regexp_full_match "
    "regexp_replace string_split str_split split string_split_regex regexp_split_to_array parse_filename "
    "parse_dirname strptime try_strptime"
)
OF_A_TEXT_AND_NUMBERS = _names("substr substring left right lpad rpad split_part regexp_extract regexp_extract_all")
OF_DATES = _names(
    "date_diff datediff date_sub datesub date_part datepart date_trunc year month day strftime epoch julian"
)
# The result is one of the arguments.
CHOOSING = _names("nullif ifnull if")
OF_NUMBERS = _names(
    "+ - * / // % ** ^ abs sign round floor ceil ceiling trunc sqrt pow power exp ln log log2 log10 mod pi sin cos tan "
    "atan2 greatest least isnan isinf isfinite make_date to_days to_months to_years chr printf list_value "
    "list_extract list_contains"
)
GIVING_TEXT = OF_A_TEXT_AND_NUMBERS | _names(
    "|| concat concat_ws lower upper lcase ucase trim ltrim rtrim replace translate reverse strip_accents md5 sha256 "
    "regexp_replace parse_filename parse_dirname strftime chr printf"
)
FUNCTIONS = OF_TEXTS | OF_A_TEXT_AND_NUMBERS | OF_DATES | CHOOSING | OF_NUMBERS
