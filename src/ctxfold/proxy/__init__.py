"""The proxy behind `ctxfold serve`. Nothing in it is public: its interface is HTTP."""
