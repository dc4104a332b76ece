"""moto's server, with conditional writes that have one winner, as S3's do.

moto checks `If-Match` and then writes, with no lock between, so on a busy machine two racers can both be told they won.
"""

import threading
from typing import Any

from moto.s3.responses import S3Response
from moto.server import main

lock = threading.Lock()
put_object = S3Response.put_object


def put_object_alone(self: S3Response) -> Any:
    with lock:
        return put_object(self)


S3Response.put_object = put_object_alone

if __name__ == "__main__":
    main()
