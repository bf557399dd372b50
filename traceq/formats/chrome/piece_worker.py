"""The program that decodes pieces of a large file for another process."""

from traceq.base.worker import serve
from traceq.formats.chrome.pieces import PieceDecoder

if __name__ == "__main__":
    serve(PieceDecoder())
