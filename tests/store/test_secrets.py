"""What counts as a secret, and what does not."""

from dataclasses import dataclass
from typing import NamedTuple

import pytest
from pydantic import AnyUrl, BaseModel, ConfigDict, PrivateAttr, SecretStr

from workbench.store.encoding import secrets
from workbench.store.encoding.secrets import without_secrets


@pytest.mark.parametrize(
    "name",
    [
        *("api_key", "OPENAI_API_KEY", "apiKey", "x-api-key", "api_key_2", "stripe_key"),
        *("db_password", "PGPASSWORD", "db_pass", "client_secret", "aws_secret_access_key"),
        *("token", "accessToken", "Authorization", "credentials", "Cookie"),
    ],
)
def test_a_text_under_the_name_of_a_secret_is_hidden(name):
    assert without_secrets({"a": [{name: "abc"}]}) == {"a": [{name: "***"}]}


@pytest.mark.parametrize(
    "name",
    [
        *("max_tokens", "tokenizer", "stop_token", "key", "sort_key", "idempotency_key", "author"),
        *("keywords", "monkey", "signature", "password_reset_prompt", "thread_id", "PWD", 3),
    ],
)
def test_other_settings_are_left_alone(name):
    value = {name: "abc", "api_key": "", "use_auth": True, "token": None}
    assert without_secrets(value) is value


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("for url 'http://h/w?q=1&api_key=abc'", "for url 'http://h/w?q=1&api_key=***'"),
        ("with url: /w?key=abc (Caused by", "with url: /w?key=*** (Caused by"),
        ("https://h/f?X-Amz-Signature=abc&page=2", "https://h/f?X-Amz-Signature=***&page=2"),
        ("redis://:p@ss@h:1/0 is down", "redis://:***@h:1/0 is down"),
        ("host=h password=abc user=me", "host=h password=*** user=me"),
        ("Refused: Bearer abcdefghijklmnop", "Refused: Bearer ***"),
        ("Wrong key sk-proj-0123456789abcdefghij.", "Wrong key ***."),
        ("http://h:80/a@b?sort_key=x&q=key", "http://h:80/a@b?sort_key=x&q=key"),
    ],
)
def test_only_the_secret_part_of_a_text_is_hidden(text, hidden):
    assert without_secrets(text) == hidden


class Login(NamedTuple):
    user: str
    password: str


class Client(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True)
    url: AnyUrl
    _token: str = PrivateAttr("private")


@dataclass(frozen=True, slots=True)
class Context:
    login: Login
    client: Client
    headers: list


def test_objects_are_copied_with_their_types_and_the_original_is_untouched():
    def make():
        client = Client(url="https://me:pw@host/", api_key="extra")
        return Context(Login("me", "pw"), client, [("Authorization", b"pw"), ("Accept", "*")])

    original = make()
    hidden = without_secrets(original)
    assert original == make()
    assert hidden.login == Login("me", "***")
    assert hidden.headers == [("Authorization", "***"), ("Accept", "*")]
    assert dict(hidden.client) == {"url": "https://me:***@host/", "api_key": "***"}
    assert hidden.client.__pydantic_private__ == {"_token": "***"}


def test_a_value_that_contains_itself_is_read_once():
    value = {"name": "x"}
    value["self"] = value
    assert without_secrets(value) is value


def test_a_distinctive_secret_is_found_wherever_it_was_copied_and_a_common_word_is_not():
    secrets.learn({"a": SecretStr("copied-4f9a1c77"), "password": "postgres"})
    text = "postgres refused copied-4f9a1c77"
    assert secrets.without_known(text) == "postgres refused ***"
    assert "4f9a1c77" not in secrets.sealed(text)
    assert secrets.unsealed(secrets.sealed(text)) == text


def test_a_seal_that_this_process_cannot_open_is_not_handed_on():
    assert secrets.unsealed("key ***sealed:0123456789abcdef.") == "key ***."
