"""E-mail addresses and phone numbers as ad platforms match them: normalised by their rules, then hashed.

The rules are those of "Format user data" in Google's Data Manager API, and of "Customer information parameters" in
Meta's Conversions API.
"""

import re
from contextlib import suppress

import polars as pl
import stringzilla

from aislemap.errors import BadInputError
from aislemap.ports.exports import Platform
from aislemap.privacy.pseudonyms import hex_column

HASHED_COLUMNS = ("email", "phone")
_PLATFORM_WORDS: dict[str, Platform] = {"google": "google", "meta": "meta", "facebook": "meta"}
_DIGEST = r"^[0-9a-f]{64}$"
_E164_DIGITS = r"^[1-9][0-9]{6,14}$"
# Without a plus sign, shorter numbers are national ones. So are those that only seem North American, as China's do.
_STATES_ITS_COUNTRY = r"^(1[2-9][0-9]{2}[2-9][0-9]{6}|[2-9][0-9]{10,14})$"
_HASHED_AT_ONCE = 4096


def platform_of(recipient: str) -> Platform:
    words = re.findall("[a-z]+", recipient.lower())
    return next((_PLATFORM_WORDS[word] for word in words if word in _PLATFORM_WORDS), "standard")


def normalised(table: pl.DataFrame, platform: Platform, country: str) -> pl.DataFrame:
    """With null for each ID that cannot be one. A digest stays as it is."""
    if "partner_id" in table.columns:
        table = table.with_columns(pl.col("partner_id").str.strip_chars().replace("", None))
    for name in (name for name in HASHED_COLUMNS if name in table.columns):
        texts = table[name].str.strip_chars().str.to_lowercase()
        is_digest = texts.str.contains(_DIGEST).fill_null(False)
        plain = texts.set(is_digest, None)
        plain = _emails(plain, platform) if name == "email" else _phones(plain, platform, country)
        table = table.with_columns(texts.zip_with(is_digest, plain))
    return table


def hashed(ids: pl.Series) -> pl.Series:
    """Hexadecimal SHA-256."""
    plain = (~ids.str.contains(_DIGEST)).arg_true()
    texts, digests = ids.gather(plain).cast(pl.Binary).to_list(), bytearray()
    for first in range(0, len(texts), _HASHED_AT_ONCE):
        batch = texts[first : first + _HASHED_AT_ONCE]
        digests += b"".join(stringzilla.Sha256s(len(batch)).update(batch).digest())
    column = hex_column(digests).alias(ids.name)
    return column if len(plain) == len(ids) else ids.clone().scatter(plain, column)


def _emails(texts: pl.Series, platform: Platform) -> pl.Series:
    email = pl.first().str.replace_all(r"\s+", "")
    if platform == "google":
        local = email.str.extract("^([^@+]*)").str.replace_all(".", "", literal=True)
        email = pl.coalesce(local + email.str.extract(r"^[^@]*(@g(?:oogle)?mail\.com)$"), email)
    emails = texts.to_frame().lazy().select(email).collect().to_series()
    return emails.set(~emails.str.contains(r"^[^@]+@[^@.]+(\.[^@.]+)+$").fill_null(False), None)


def _phones(texts: pl.Series, platform: Platform, country: str) -> pl.Series:
    if texts.str.contains(r"^[0-9]\.[0-9]+e\+?[0-9]+$").any():
        raise BadInputError("a spreadsheet has turned phone numbers into the likes of 1.65E+10: save them as text")
    # An extension and the "(0)" of "+44 (0)20" are not dialled from abroad.
    dialled = texts.str.normalize("NFKC").str.replace(r"(x|ext|#|;).*|\.0$", "").str.replace("(0)", "", literal=True)
    digits = dialled.str.replace_all("[^0-9]+", "")
    is_international = (dialled.str.contains(r"^[^0-9]*\+") | digits.str.starts_with("00")).fill_null(False)
    bare = digits.set(is_international, None)
    if country:
        bare = _with_country_code(bare, country)
    elif (~bare.str.contains(_STATES_ITS_COUNTRY) & bare.str.contains("^0*[1-9][0-9]{6,14}$")).any():
        raise BadInputError("some phone numbers have no country code: say whose they are, such as --country DE")
    numbers = digits.str.strip_chars_start("0").zip_with(is_international, bare)
    numbers = numbers.set(~numbers.str.contains(_E164_DIGITS).fill_null(False), None)
    return numbers if platform == "meta" else "+" + numbers


def _with_country_code(digits: pl.Series, country: str) -> pl.Series:
    """By libphonenumber's numbering plans. Its parser would take a minute for a million, so it gets only odd ones."""
    import phonenumbers

    plan = phonenumbers.PhoneMetadata.metadata_for_region(country.strip().upper())
    if not plan:
        raise BadInputError(f"{country!r} is not a country's two-letter code, such as DE")
    code, trunk = str(plan.country_code), plan.national_prefix or ""
    mobile, fixed = (kind and kind.national_number_pattern for kind in (plan.mobile, plan.fixed_line))
    readings = [
        code + pl.first().str.extract(f"^{prefix}({pattern})$")
        for pattern in filter(None, (mobile, fixed))
        for prefix in (trunk, code, "")
    ]
    numbers = digits.to_frame().select(pl.coalesce(readings)).to_series()

    def parsed(number: str) -> str | None:
        with suppress(phonenumbers.NumberParseException):
            if phonenumbers.is_valid_number(found := phonenumbers.parse(number, plan.id)):
                return phonenumbers.format_number(found, phonenumbers.PhoneNumberFormat.E164)[1:]
        return number if re.match(_STATES_ITS_COUNTRY, number) else None

    others = digits.filter(numbers.is_null()).drop_nulls().unique()
    return numbers.fill_null(
        digits.replace_strict(others, pl.Series(map(parsed, others), dtype=pl.String), default=None)
    )
