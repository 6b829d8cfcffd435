"""A small operator for the tests. It marks each Thing, refuses large ones, and converts them."""

import http.server
import json
import os
import pathlib
import ssl
import threading
import time
import urllib.request

ACCOUNT = pathlib.Path("/var/run/secrets/kubernetes.io/serviceaccount")
CERTIFICATES = "/tmp/k8s-webhook-server/serving-certs"
NAME = os.environ["OPERATOR_CONDITION_NAME"]
API = f"https://{os.environ['KUBERNETES_SERVICE_HOST']}/apis/{os.environ['GROUP']}/v1"


class Webhooks(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        if self.path.startswith("/convert"):
            converted = [it | {"apiVersion": request["desiredAPIVersion"]} for it in request["objects"]]
            response = {"convertedObjects": converted, "result": {"status": "Success"}}
        else:
            response = {"allowed": request["object"]["spec"]["size"] < 10, "status": {"message": f"{NAME} says no"}}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review | {"response": response | {"uid": request["uid"]}}).encode())


def call(method, path, body=None):
    token = (ACCOUNT / "token").read_text()
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/merge-patch+json"}
    request = urllib.request.Request(API + path, body and json.dumps(body).encode(), headers, method=method)
    with urllib.request.urlopen(request, context=ssl.create_default_context(cafile=ACCOUNT / "ca.crt")) as response:
        return json.load(response)


tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(f"{CERTIFICATES}/tls.crt", f"{CERTIFICATES}/tls.key")
server = http.server.ThreadingHTTPServer(("", 9443), Webhooks)
server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
threading.Thread(target=server.serve_forever, daemon=True).start()

while True:
    time.sleep(1)
    try:
        for thing in call("GET", "/things")["items"]:
            path = "/namespaces/{namespace}/things/{name}".format(**thing["metadata"])
            call("PATCH", path, {"metadata": {"labels": {"seen-by": NAME}}})
    except OSError as error:
        print(error, flush=True)
