from urllib.parse import parse_qsl, urlsplit

import botocore.session
import pytest
from botocore.config import Config

from lightning_data.files.trees.s3 import _Signer


@pytest.mark.parametrize("token", [None, "a/b+c="])
@pytest.mark.parametrize("key", ["a/1.jpg", "é +%20&=#?~猫.jpg"])
def test_an_address_is_signed_as_botocore_signs_it(key, token):
    keys = {"aws_access_key_id": "KEY", "aws_secret_access_key": "se/cret", "aws_session_token": token}
    client = botocore.session.Session().create_client(
        "s3", "eu-west-1", endpoint_url="http://127.0.0.1:9000", config=Config(signature_version="s3v4"), **keys
    )

    def signed(key):
        return client.generate_presigned_url("get_object", {"Bucket": "bucket", "Key": key})

    def parts(url):
        return url.partition("?")[0], dict(parse_qsl(urlsplit(url).query))

    model, expected, again = signed("x"), signed(key), signed("x")
    if parts(model)[1]["X-Amz-Date"] != parts(expected)[1]["X-Amz-Date"]:  # the second has just turned
        model = again
    assert parts(_Signer(model, "se/cret").address(key)) == parts(expected)
