"""Serves a framework's model as Vertex AI's prebuilt images do. See docs/model-servers.md."""

import sys

from trainyard_server.main import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
