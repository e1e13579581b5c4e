//! The rules of a queue manager, free of I/O, clocks and threads.
