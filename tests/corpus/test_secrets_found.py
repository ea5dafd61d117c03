import pytest

from mockclaude.api.secrets.hiding import Secrets, hide_credentials
from tests.corpus import reading, secrets_found

pytestmark = pytest.mark.skipif(not reading.folder(), reason=f"set {reading.VARIABLE} to the corpus folder")


@pytest.fixture(scope="module")
def scanned():
    return secrets_found.scan()


def test_every_word_and_id_survives(scanned):
    texts, spans = scanned
    assert len(texts) > 8000
    assert spans == set()
    assert [text for text in texts if hide_credentials(text) != text] == []


def test_a_token_planted_in_any_text_is_found_and_nothing_else(scanned):
    token, secrets = "ghp" + "_" + "a1B2" * 9, Secrets()
    for text in scanned[0]:
        middle = len(text) // 2
        planted = f"{text[:middle]} {token} {text[middle:]}"
        assert [planted[start:end] for start, end, _ in secrets.find(planted)] == [token]
