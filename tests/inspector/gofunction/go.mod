module gofunction

go 1.22
