# lm, mfp and gamlss's classical models. Prints the CPU seconds of each measure's fit.
arguments <- commandArgs(trailingOnly = TRUE)
method <- arguments[1]
people <- read.csv(arguments[2], stringsAsFactors = TRUE, check.names = FALSE)
if (method != "ols") suppressMessages(library(if (method == "mfp") "mfp" else "gamlss", character.only = TRUE))
spline <- function(family) gamlss(y ~ cs(age), ~ cs(age), family = family, data = one, trace = FALSE)
fit <- switch(method,
  "ols" = function() lm(y ~ age + sex + site, one),
  "mfp" = function() mfp(y ~ fp(age) + sex + site, data = one),
  "lms" = function() {
    gamlss(y ~ cs(age, 4), ~ cs(age, 2), ~ cs(age, 1), family = BCCG, data = one, trace = FALSE)
  },
  "shash-mu-sigma" = function() spline(SHASH),
  "bct-mu-sigma" = function() spline(BCT)
)
repeats <- if (method == "ols") 100 else 1
for (measure in arguments[-(1:2)]) {
  one <- cbind(people[intersect(names(people), c("age", "sex", "site"))], y = people[[measure]])
  used <- system.time(for (k in seq_len(repeats)) try(suppressWarnings(fit())), gcFirst = FALSE)
  cat("seconds", (used[["user.self"]] + used[["sys.self"]]) / repeats, "\n")
}
