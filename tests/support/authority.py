"""A timestamp authority on loopback. OpenSSL makes its certificates and its tokens."""

import shutil
import subprocess

import pytest

from studyledger.ledger.sandbox.server import Response

CONFIG = """
[tsa]
default_tsa = authority
[authority]
serial = serial
signer_cert = tsa.pem
signer_key = tsa.key
signer_digest = sha256
default_policy = 1.2.3.4.1
digests = sha256
ess_cert_id_alg = sha256
[stamping]
extendedKeyUsage = critical,timeStamping
keyUsage = critical,digitalSignature
"""


class Authority:
    """A handler for `serve`. It is down after `answers` queries."""

    answers = float("inf")

    def __init__(self, folder, key="ec -pkeyopt ec_paramgen_curve:P-256"):
        if not shutil.which("openssl"):
            pytest.skip("needs openssl")
        folder.mkdir(exist_ok=True)
        self.folder, self.root, self.queries = folder, folder / "root.pem", 0
        (folder / "tsa.cnf").write_text(CONFIG)
        self.openssl(f"req -x509 -newkey {key} -nodes -keyout root.key -out root.pem -subj /CN=Root -days 2")
        self.openssl(f"req -new -newkey {key} -nodes -keyout tsa.key -out tsa.csr -subj /CN=Authority")
        self.openssl(
            "x509 -req -in tsa.csr -CA root.pem -CAkey root.key -out tsa.pem -days 2 -set_serial 2 "
            "-extfile tsa.cnf -extensions stamping"
        )

    def openssl(self, words, input=b""):
        command = ["openssl", *words.split()]
        return subprocess.run(command, cwd=self.folder, input=input, capture_output=True, check=True).stdout

    def stamp(self, query):
        (self.folder / "query.tsq").write_bytes(query)
        return self.openssl("ts -reply -config tsa.cnf -queryfile query.tsq")

    def verifies(self, token, text):
        (self.folder / "token.tsr").write_bytes(token)
        (self.folder / "text").write_bytes(text.encode())
        try:
            return b"OK" in self.openssl("ts -verify -data text -in token.tsr -CAfile root.pem")
        except subprocess.CalledProcessError:
            return False

    def __call__(self, request):
        assert (request.method, request.headers["content-type"]) == ("POST", "application/timestamp-query")
        self.queries += 1
        return Response(200, self.stamp(request.body)) if self.queries <= self.answers else Response(503, b"")
