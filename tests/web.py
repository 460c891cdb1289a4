"""The real server, in this process."""

import socket
import threading
from contextlib import contextmanager

from support import request

from sightmill.core import ports
from sightmill.serving import connections, server
from sightmill.serving.answers import Answerer


class Running(connections.Server):
    def __init__(self, model, recorder=None, login=None):
        self.answerer = Answerer(model, recorder and recorder.add)
        self.listener = ports.listen(ports.LOOPBACK, 0, "")
        super().__init__(server.application(self.answerer, login=login))
        self.address = self.listener.getsockname()
        self.url = f"http://{ports.LOOPBACK}:{self.address[1]}/"

    def ask(self, body=None, path="invocations", kind="application/json"):
        return request(self.url + path, body, kind)

    def send(self, data):
        (client := socket.create_connection(self.address, 60)).sendall(data)
        return client


@contextmanager
def running(model, recorder=None, login=None):
    web = Running(model, recorder, login)
    (thread := threading.Thread(target=web.run, args=[[web.listener]], daemon=True)).start()
    try:
        yield web
    finally:
        web.should_exit = True
        thread.join(60)
    assert not thread.is_alive()
