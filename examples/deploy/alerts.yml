# Prometheus rules, for a scrape job named dayzero that sends the API key as a bearer token.
groups:
  - name: dayzero
    rules:
      - alert: DayzeroDown
        expr: up{job="dayzero"} == 0
        for: 2m
      - alert: DayzeroStoreDown
        expr: dayzero_store_up == 0
        for: 2m
      - alert: DayzeroSlow
        expr: >
          histogram_quantile(0.99,
            sum by (le) (rate(dayzero_request_seconds_bucket{route=~"/v1/(rank|recommend)"}[5m]))) > 0.1
        for: 10m
      - alert: DayzeroNoEvents
        expr: increase(dayzero_events_total[1h]) == 0
      - alert: DayzeroModelRefused
        expr: increase(dayzero_model_swaps_total{outcome="refused"}[1h]) > 0
      - alert: DayzeroItemsNotSent
        expr: rate(dayzero_unlisted_events_total[1h]) > 0.1 * rate(dayzero_events_total[1h])
        for: 1h
      # Models of impressions and ratings.
      - alert: DayzeroMiscalibrated
        expr: abs(dayzero_live_calibration - 1) > 0.25
        for: 6h
      # Models of actions.
      - alert: DayzeroBehindPopularity
        expr: dayzero_live_hit_rate < dayzero_live_popular_hit_rate and dayzero_live_hit_rate_samples >= 1000
        for: 6h
