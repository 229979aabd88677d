"""The replica-symmetric theory of K erf units at zero temperature, with full K×K matrices.

Take standard Gaussian K-vectors y and z, the label θ of the teacher's fields y, and the output σ(x). An
example that was not trained on has the fields ω = R y + S^½ z, where S = Q - R Rᵀ. Training moves them to::

    x = argmin (x - ω)ᵀ V⁻¹ (x - ω)/2 + (σ(x) - θ)²/2            u = V⁻¹ (x - ω)

At load α, and with diagonal multipliers μ that keep Q_ii = 1::

    μ R = αK E[u yᵀ]        S = αK V E[u uᵀ] V        V⁻¹ = μ - αK E[u zᵀ] S^-½
"""
