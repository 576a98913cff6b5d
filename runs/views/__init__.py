"""The HTML views. `HtmxLoginRequiredMiddleware` requires sign-in for all of them."""
