# The family that an expert would pick for each truth of ties.py: its held-out log score and time.
suppressPackageStartupMessages({library(mgcv); library(gamlss)})
arguments <- commandArgs(TRUE)
if (arguments[1] == "lungFunction") {
  write.csv(gamlss.data::lungFunction, row.names = FALSE)
  quit()
}
train <- read.csv(arguments[2], stringsAsFactors = TRUE)
test <- read.csv(arguments[3], stringsAsFactors = TRUE)
at <- function(fit, parameter) {
  capture.output(found <- predict(fit, parameter, newdata = test, data = train, type = "response"))
  found
}
# Each fits, and returns the function that gives the held-out log densities.
peers <- list(
  censored = function() {
    train$ends <- cbind(train$y - 0.5, ifelse(train$y == 60, Inf, train$y + 0.5))
    fit <- gam(ends ~ sex + s(age), family = cnorm(), data = train, method = "REML")
    function() {
      mu <- predict(fit, test)
      sd <- fit$family$getTheta(TRUE)
      log(pnorm(ifelse(test$y == 60, Inf, test$y + 0.5), mu, sd) - pnorm(test$y - 0.5, mu, sd))
    }
  },
  BB = function() {
    fit <- gamlss(cbind(y, 60 - y) ~ sex + pb(age), ~ pb(age), family = BB, data = train, trace = FALSE)
    function() dBB(test$y, at(fit, "mu"), at(fit, "sigma"), 60, log = TRUE)
  },
  ZAGA = function() {
    fit <- gamlss(y ~ sex + pb(age), ~ pb(age), ~ pb(age), family = ZAGA, data = train, trace = FALSE)
    function() dZAGA(test$y, at(fit, "mu"), at(fit, "sigma"), at(fit, "nu"), log = TRUE)
  },
  hurdle = function() {
    share <- gam(y == 0 ~ sex + s(age), family = binomial, data = train, method = "REML")
    size <- gam(list(log(y) ~ sex + s(age), ~ s(age)), family = gaulss(), data = train[train$y > 0, ])
    function() {
      none <- predict(share, test, type = "response")
      both <- predict(size, test, type = "response")
      ifelse(test$y == 0, log(none), log(1 - none) + dlnorm(test$y, both[, 1], 1 / both[, 2], TRUE))
    }
  },
  nb = function() {
    fit <- gam(y ~ sex + s(age), family = nb(), data = train, method = "REML")
    function() dnbinom(test$y, fit$family$getTheta(TRUE), mu = exp(predict(fit, test)), log = TRUE)
  },
  NBI = function() {
    fit <- gamlss(y ~ sex + pb(age), ~ pb(age), family = NBI, data = train, trace = FALSE)
    function() dNBI(test$y, at(fit, "mu"), at(fit, "sigma"), log = TRUE)
  },
  betar = function() {
    fit <- gam(I(y / 100) ~ sex + s(age), family = betar(eps = 1e-12), data = train, method = "REML")
    function() {
      mu <- plogis(predict(fit, test))
      size <- fit$family$getTheta(TRUE)
      dbeta(test$y / 100, mu * size, (1 - mu) * size, log = TRUE) - log(100)
    }
  },
  BEINF1 = function() {
    # The likelihood of BEINF1 splits into these two. Fitted whole, gamlss fails on some folds.
    share <- gam(y == 1 ~ s(log(age)), family = binomial, data = train, method = "REML")
    train <<- train[train$y < 1, ]
    fit <- gamlss(y ~ pb(log(age)), ~ pb(log(age)), family = BE, data = train, trace = FALSE)
    function() {
      top <- predict(share, test, type = "response")
      inside <- dBE(pmin(test$y, 1 - 1e-9), at(fit, "mu"), at(fit, "sigma"), log = TRUE)
      ifelse(test$y == 1, log(top), log(1 - top) + inside)
    }
  }
)
cat("measure,log_score,seconds\n")
for (measure in arguments[-(1:3)]) {
  train$y <- train[[measure]]
  test$y <- test[[measure]]
  seconds <- system.time(density <- peers[[arguments[1]]]())
  cat(measure, mean(density()), paste0(sum(seconds[1:2]), "\n"), sep = ",")
}
