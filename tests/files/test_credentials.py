import pytest

from lightning_data.files.credentials import censored, without_credentials


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("sftp://me:pass@host/photos", "sftp://host/photos"),
        ("s3://KEY:se/cr+et@bucket/photos", "s3://bucket/photos"),
        ("ftp://me:p@ss@host/a@b", "ftp://host/a@b"),
        ("https://token@host:8080/a.zip?sig=abc&x=1", "https://host:8080/a.zip"),
        ("simplecache::s3://KEY:secret@bucket/a", "simplecache::s3://bucket/a"),
    ],
)
def test_a_url_loses_its_login_and_signature(url, shown):
    assert without_credentials(url) == shown


@pytest.mark.parametrize(
    "text", ["abfs://box@account.dfs.core.windows.net/a", "hf://datasets/a/b@main", "http://host:80/a@2x", "a@b/c?"]
)
def test_what_is_no_credential_stays(text):
    assert without_credentials(text) == text


def test_a_message_loses_the_secrets_of_the_url_and_of_nested_options():
    options = {"endpoint_url": "http://store", "client_kwargs": {"aws_secret_access_key": "hunter2"}}
    message = censored("http://store refused hunter2 and letmein", "sftp://me:letmein@host", options)
    assert message == "http://store refused *** and ***"
