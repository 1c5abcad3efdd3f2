"""Counts its visits twice: in PostgreSQL, which keeps them, and in Redis, which does not."""

import http.server
import socketserver
import subprocess


def ask(*command):
    return subprocess.check_output(command, text=True).strip()


class Visit(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        ever = ask("psql", "-qAt", "-c", "insert into visits values (now())", "-c", "select count(*) from visits")
        lately = ask("redis-cli", "incr", "visits")
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"visit {ever}, and {lately} since the cache started\n".encode())


socketserver.TCPServer.allow_reuse_address = True
socketserver.TCPServer(("127.0.0.1", 3000), Visit).serve_forever()
