"""The replica theory of infinitely many erf units (Ahr, Biehl and Urbanczik), with one step of breaking.

With h(x) = (2 arcsin(x/2) - x)/π, c = h(1), load α, noise γ and temperature T::

    2f = α [D/X2 + ln(X2/X3)/M + T ln X3] - [(δ0 - Δ²)/Y + ln(Y/η)/M + T ln(1 - δ1)]

    D = h(δ0) - 2ρ h(Δ) + ρ² c + γ²      η = (1 - δ1)/T             M = m/T
    X3 = 1 + (c - h(δ1))/T               X2 = X3 + M (h(δ1) - h(δ0))      Y = η + M (δ1 - δ0)

is maximised over δ0, δ1 and m, and then minimised over Δ. No optimizer is used, since the maximum lies on
nearly flat ridges. The stationarity conditions are ordered so that each is one bracketed root.

Overlaps are stored as gaps 1 - δ and 1 - Δ, which keep their precision as the student approaches the teacher.
"""
