/* SHA-1, which is broken, and is here only because the WebSocket handshake requires it. */
#pragma once

/* The digest in base64, which the caller frees; NULL if OpenSSL has no SHA-1. */
char *sha1_base64(const char *text);
