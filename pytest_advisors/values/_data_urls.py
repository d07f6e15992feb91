"""Media as the addresses that providers and frameworks pass around."""

from base64 import b64decode, b64encode

from pytest_advisors.values._parts import DATA_URL, Media


def media_from_base64(mime_type: str, encoded: str) -> Media:
    return Media(mime_type=mime_type, data=b64decode("".join(encoded.split()), validate=True))


def media_at(url: str) -> Media:
    if header := DATA_URL.match(url):
        return media_from_base64(header[1], url[header.end() :])
    return Media(url=url)


def base64_of(media: Media) -> str:
    return b64encode(media.data or b"").decode()


def url_of(media: Media) -> str:
    return media.url or f"data:{media.mime_type};base64,{base64_of(media)}"
