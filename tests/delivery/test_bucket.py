"""The export to S3, against MinIO."""

import hashlib
import hmac
import re
import shutil
import time

import pytest
import requests

from rig import CACHE_CONTROL, PATIENCE, Process, free_port, get, post, until

KEY, SECRET, REGION = "hotlist", "hotlist-secret", "us-east-1"
PUBLIC = """{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Principal": "*",
    "Action": ["s3:GetObject", "s3:ListBucket"],
    "Resource": ["arn:aws:s3:::lists", "arn:aws:s3:::lists/*"]}]}"""


class Minio(Process):
    def __init__(self, folder):
        program = shutil.which("minio")
        assert program, "minio is not on PATH: run.sh installs it"
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        env = {
            "HOME": folder,
            "MINIO_ROOT_USER": KEY,
            "MINIO_ROOT_PASSWORD": SECRET,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
        }
        command = [program, "server", "--quiet", "--address", self.address, folder / "data"]
        super().__init__(command, folder / "log", env, f"{self.url}/minio/health/cluster")

    def put(self, path, query="", body=""):
        """Signed with Signature Version 4, which is shorter than depending on an SDK."""
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        scope = f"{now[:8]}/{REGION}/s3/aws4_request"
        digest = hashlib.sha256(body.encode()).hexdigest()
        headers = {"host": self.address, "x-amz-content-sha256": digest, "x-amz-date": now}
        lines, names = [f"{name}:{value}" for name, value in headers.items()], ";".join(headers)
        request = "\n".join(["PUT", path, query, *lines, "", names, digest])
        text = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
        key = f"AWS4{SECRET}".encode()
        for part in [*scope.split("/"), text]:
            key = hmac.digest(key, part.encode(), "sha256")
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={KEY}/{scope},SignedHeaders={names},Signature={key.hex()}"
        )
        url = f"{self.url}{path}?{query}"
        requests.put(url, body, headers=headers, timeout=PATIENCE).raise_for_status()

    def file(self, path):
        return get(f"{self.url}/lists/site/{path}")

    def objects(self):
        return set(re.findall("<Key>(.*?)</Key>", get(f"{self.url}/lists?list-type=2").text))

    def paths(self):
        """Of the board "hot", by category."""
        lists = until(lambda: self.file("index.json")).json()["lists"]
        return {list["category"]: list["path"] for list in lists if list["board"] == "hot"}


@pytest.fixture
def minio(tmp_path, cleanup):
    minio = Minio(tmp_path)
    cleanup.callback(minio.kill)
    minio.start()
    minio.put("/lists")
    minio.put("/lists", "policy=", PUBLIC)
    return minio


@pytest.fixture
def node(start_node, minio):
    # Without keys and an endpoint, the S3 library would ask the cloud's metadata address.
    env = {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_ENDPOINT_URL": minio.url,
        "AWS_ENDPOINT": minio.url,
        "AWS_REGION": REGION,
    }
    rows = [post(1), post(2), post(3, category="../../outside")]
    return start_node(rows, export="s3://lists/site", env=env)


def test_files_have_their_types_and_cache_headers(minio, node):
    paths = minio.paths()
    assert paths.keys() == {None, "odd", "even", "../../outside"}
    for category, path in paths.items():
        assert minio.file(path).json() == node.ranking(category=category)
    types = dict.fromkeys(["index.json", *paths.values()], "application/json") | {
        "hot/top.js": "text/javascript; charset=utf-8",
        "hot/top.html": "text/html; charset=utf-8",
    }
    for path, content_type in types.items():
        headers = minio.file(path).headers
        assert (headers["content-type"], headers["cache-control"]) == (content_type, CACHE_CONTROL)
    ours = r"site/(index\.json|(hot|cold)/(top\.(json|js|html)|categories/[\w-]+\.json))"
    assert [key for key in minio.objects() if not re.fullmatch(ours, key)] == []


def test_a_category_that_is_gone_loses_its_file(minio, node):
    gone = minio.paths()["even"]
    minio.put("/lists/site/hot/categories/theirs.json", body="{}")
    node.change("DELETE FROM posts WHERE category = 'even'")
    until(lambda: minio.file(gone).status_code == 404)
    assert "even" not in minio.paths()
    assert minio.file("hot/categories/theirs.json").ok


def test_a_dead_bucket_is_logged_and_retried_while_serving_goes_on(minio, node):
    minio.paths()
    minio.kill()
    node.promote(2)
    until(lambda: "export is failing" in node.log.read_text())
    node.promote(3)
    assert [item["id"] for item in node.ranking()["items"]] == ["3", "2", "1"]
    minio.start()
    until(lambda: "export is back" in node.log.read_text())
    assert minio.file("hot/top.json").json() == node.ranking()
    assert SECRET not in node.log.read_text()
