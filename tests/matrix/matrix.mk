# Every row of tests/matrix/rows.py, or those named in ROWS.
.PHONY: matrix
matrix:
	scripts/setup test
	$(MAKE) -j$$(nproc) all
	"$(CACHE)/tools/bin/python" tests/matrix/run.py $(ROWS)
