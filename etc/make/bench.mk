# BENCH gives tests/bench/run its arguments, such as BENCH='--samples 20 pandas'.
.PHONY: bench bench-gateway
bench:
	+@$(call prepare,test bench)
	@$(WITH_ALCOVE) tests/bench/run $(BENCH)
	@$(if $(BENCH),,$(WITH_ALCOVE) tests/bench/gateway.py)

bench-gateway:
	+@$(call prepare,test)
	@$(WITH_ALCOVE) tests/bench/gateway.py
