"""A flowgraph that sends a cf32 file to a ZeroMQ sink. GNU Radio's interpreter runs it.

It prints its address, and starts when it reads a line.
"""

import sys

import numpy as np
import pmt
from gnuradio import blocks, gr, zeromq

path, kind, *flags = sys.argv[1:]
values = [
    pmt.PMT_T,
    pmt.from_long(7),
    pmt.from_long(1 << 40),
    pmt.from_complex(1j),
    pmt.make_tuple(pmt.from_uint64(3), pmt.from_double(0.5)),
    pmt.to_pmt({"rate": 1e6, "name": "radio"}),
    pmt.make_vector(3, pmt.intern("x")),
    pmt.init_u8vector(3, [1, 2, 3]),
    pmt.init_s16vector(3, [1, 2, 3]),
    pmt.init_c32vector(2, [1j, 2]),
    pmt.init_f64vector(1, [0.5]),
    pmt.cons(pmt.PMT_NIL, pmt.PMT_F),
]
tags = [
    gr.tag_utils.python_to_tag((1000 * number**2, pmt.intern("key"), value, pmt.PMT_F))
    for number, value in enumerate(values)
]
source = blocks.vector_source_c(np.fromfile(path, np.complex64).tolist(), False, 1, tags)
settings = (gr.sizeof_gr_complex, 1, "tcp://127.0.0.1:*", 100, "tags" in flags)
if kind == "pub":
    sink = zeromq.pub_sink(*settings, -1, "samples" if "key" in flags else "")
else:
    sink = zeromq.push_sink(*settings)
graph = gr.top_block()
graph.connect(source, sink)
print(sink.last_endpoint(), flush=True)
sys.stdin.readline()
graph.run()
