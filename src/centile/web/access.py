"""Who may use the app, and what a browser may do with its pages."""

import secrets

from flask import Flask, Response, request

LOOPBACK = "127.0.0.1"
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; frame-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'"
)
REPORT_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; "
    "form-action 'none'; base-uri 'none'; frame-ancestors 'self'"
)
"""A report is one file. Its own policy, which holds too, names the one script that may run."""
HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
REFUSAL = (
    "This page is private. Open the whole address that centile showed when it started, "
    "with its token. The address is new each time."
)


def protect(app: Flask, port: int, token: str) -> None:
    hosts = [f"{name}:{port}".removesuffix(":80") for name in (LOOPBACK, "localhost")]
    cookie = f"centile-{port}"  # A browser shares cookies between ports.

    def is_token(given: str | None) -> bool:
        return secrets.compare_digest((given or "").encode(errors="replace"), token.encode())

    @app.before_request
    def admit() -> Response | None:
        host, headers = request.headers.get("Host"), request.headers
        ours = host in hosts and headers.get("Origin") in (None, f"http://{host}")
        # Another port of this machine is the same site, so its pages would send the cookie.
        from_here = headers.get("Sec-Fetch-Site") in (None, "none", "same-origin")
        returning = from_here and is_token(request.cookies.get(cookie))
        if ours and (returning or is_token(request.args.get("token"))):
            return None
        return Response(REFUSAL, 403, mimetype="text/plain")

    @app.after_request
    def seal(response: Response) -> Response:
        response.headers.update(HEADERS)
        response.headers.setdefault("Content-Security-Policy", POLICY)
        if response.status_code != 403 and is_token(request.args.get("token")):
            response.set_cookie(cookie, token, httponly=True, samesite="Strict")
        return response
