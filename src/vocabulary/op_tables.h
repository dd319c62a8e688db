// The built-in autocast tables, as PyTorch 2.14 and pytorch/xla register them.
#ifndef MIXPREC_SRC_VOCABULARY_OP_TABLES_H_
#define MIXPREC_SRC_VOCABULARY_OP_TABLES_H_

#include <string_view>

#include "mixprec/cast.h"
#include "mixprec/enum_set.h"

namespace mixprec::detail {

// Part of every fingerprint. Raise it when a change to the lists can change a result.
inline constexpr int kOpTableRevision = 1;

using DeviceSet = EnumSet<DeviceType>;
inline constexpr DeviceSet kCpuOps = {DeviceType::kCpu};
inline constexpr DeviceSet kCudaOps = {DeviceType::kCuda};
inline constexpr DeviceSet kMpsOps = {DeviceType::kMps};
inline constexpr DeviceSet kXlaOps = {DeviceType::kXla};
inline constexpr DeviceSet kCudaLikeOps = {DeviceType::kCuda, DeviceType::kXpu, DeviceType::kMtia,
                                           DeviceType::kMaia};

struct OpList {
  CastPolicy policy;
  DeviceSet devices;
  std::string_view ops;  // Each names one overload; a bare name is the default one.
};

// clang-format off
inline constexpr OpList kOpLists[] = {
    {CastPolicy::kLowerPrecisionFp, kCudaLikeOps | kCpuOps | kMpsOps | kXlaOps,
     "addbmm addmm baddbmm bmm conv1d conv2d conv3d conv_tbc conv_transpose1d "
     "conv_transpose2d.input linear matmul mm prelu"},
    {CastPolicy::kLowerPrecisionFp, kCudaLikeOps | kCpuOps | kMpsOps,
     "_convolution.deprecated scaled_dot_product_attention"},
    {CastPolicy::kLowerPrecisionFp, kCudaLikeOps | kCpuOps | kXlaOps,
     "conv_transpose3d.input"},
    {CastPolicy::kLowerPrecisionFp, kCudaLikeOps | kMpsOps | kXlaOps,
     "einsum"},
    {CastPolicy::kLowerPrecisionFp, kCudaLikeOps | kCpuOps,
     "linalg_vecdot"},
    {CastPolicy::kLowerPrecisionFp, kCudaLikeOps | kMpsOps,
     "_convolution addmv addr chain_matmul convolution linalg_multi_dot lstm_cell mv"},
    {CastPolicy::kLowerPrecisionFp, kCudaLikeOps,
     "_scaled_dot_product_flash_attention _thnn_fused_gru_cell _thnn_fused_lstm_cell gru_cell "
     "rnn_relu_cell rnn_tanh_cell"},
    {CastPolicy::kLowerPrecisionFp, kCpuOps | kXlaOps,
     "conv1d.padding conv2d.padding conv3d.padding"},
    {CastPolicy::kLowerPrecisionFp, kCpuOps,
     "_addmm_activation _native_multi_head_attention mkldnn_rnn_layer"},
    {CastPolicy::kLowerPrecisionFp, kCudaOps,
     "cudnn_convolution cudnn_convolution_transpose"},
    {CastPolicy::kLowerPrecisionFp, kMpsOps,
     "_mps_convolution"},
    {CastPolicy::kLowerPrecisionFp, kXlaOps,
     "max_pool2d relu"},
    {CastPolicy::kFp32, kCudaLikeOps | kCpuOps | kMpsOps | kXlaOps,
     "binary_cross_entropy_with_logits cdist cosine_embedding_loss hinge_embedding_loss kl_div "
     "l1_loss margin_ranking_loss mse_loss multi_margin_loss multilabel_margin_loss nll_loss "
     "nll_loss2d smooth_l1_loss soft_margin_loss triplet_margin_loss"},
    {CastPolicy::kFp32, kCudaLikeOps | kCpuOps | kMpsOps,
     "huber_loss poisson_nll_loss"},
    {CastPolicy::kFp32, kCudaLikeOps | kMpsOps | kXlaOps,
     "pow.Tensor_Scalar"},
    {CastPolicy::kFp32, kCudaLikeOps | kMpsOps,
     "acos asin cosh cosine_similarity dist erfinv exp expm1 frobenius_norm.dim group_norm "
     "layer_norm log log10 log1p log2 logsumexp native_layer_norm nuclear_norm nuclear_norm.dim "
     "pdist pow.Scalar pow.Tensor_Tensor reciprocal renorm rsqrt sinh softplus tan"},
    {CastPolicy::kFp32, kCudaLikeOps,
     "_upsample_bicubic2d_aa _upsample_bilinear2d_aa _upsample_nearest_exact1d "
     "_upsample_nearest_exact2d _upsample_nearest_exact3d rms_norm upsample_bicubic2d "
     "upsample_bilinear2d upsample_linear1d upsample_nearest1d upsample_nearest2d "
     "upsample_nearest3d upsample_trilinear3d"},
    {CastPolicy::kFp32, kCpuOps | kMpsOps | kXlaOps,
     "prod prod.dim_int"},
    {CastPolicy::kFp32, kCudaOps | kCpuOps,
     "linalg_matrix_sqrth"},
    {CastPolicy::kFp32, kCpuOps | kXlaOps,
     "binary_cross_entropy cholesky_inverse cholesky_solve cross_entropy_loss ctc_loss.IntList "
     "ctc_loss.Tensor inverse linalg_inv_ex linalg_svd multilabel_margin_loss_forward "
     "reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d replication_pad3d "
     "svd trace triangular_solve"},
    {CastPolicy::kFp32, kMpsOps | kXlaOps,
     "batch_norm log_softmax.int softmax.int"},
    {CastPolicy::kFp32, kCpuOps,
     "_grid_sampler_2d_cpu_fallback _lu_with_info adaptive_avg_pool3d adaptive_max_pool3d "
     "avg_pool3d fake_quantize_per_tensor_affine fft_fft fft_fft2 fft_fftn fft_hfft fft_ifft "
     "fft_ifft2 fft_ifftn fft_ihfft fft_irfft fft_irfft2 fft_irfftn fft_rfft fft_rfft2 "
     "fft_rfftn fractional_max_pool2d fractional_max_pool3d geqrf grid_sampler grid_sampler_2d "
     "grid_sampler_3d linalg_cholesky linalg_cholesky_ex linalg_cond linalg_cond.p_str "
     "linalg_eig linalg_eigh linalg_eigvals linalg_eigvalsh linalg_householder_product "
     "linalg_inv linalg_lstsq linalg_matrix_rank linalg_matrix_rank.atol_rtol_float "
     "linalg_matrix_rank.atol_rtol_tensor linalg_matrix_rank.tol_tensor linalg_qr linalg_solve "
     "linalg_svdvals linalg_tensorinv linalg_tensorsolve lu_solve max_pool3d max_unpool2d "
     "max_unpool3d nanquantile nanquantile.scalar orgqr ormqr pinverse polar quantile "
     "quantile.scalar stft stft.center view_as_complex"},
    {CastPolicy::kFp32, kMpsOps,
     "conv_transpose3d.input cumprod cumsum linalg_matrix_norm linalg_matrix_norm.str_ord "
     "linalg_vector_norm sum sum.dim_IntList"},
    {CastPolicy::kFp32, kXlaOps,
     "_softmax cholesky log_softmax.Dimname prod.dim_Dimname qr softmax.Dimname"},
    {CastPolicy::kFp32SetOptDType, kCudaLikeOps,
     "cumprod cumsum linalg_matrix_norm linalg_matrix_norm.str_ord linalg_vector_norm "
     "log_softmax.int prod prod.dim_int softmax.int sum sum.dim_IntList"},
    {CastPolicy::kFp32AppendDType, kCudaLikeOps,
     "norm.Scalar norm.ScalarOpt_dim"},
    {CastPolicy::kPromote, kCudaLikeOps | kMpsOps,
     "addcdiv addcmul atan2 bilinear cross dot grid_sampler index_put scatter_add tensordot"},
    {CastPolicy::kPromote, kCudaLikeOps,
     "vdot"},
    {CastPolicy::kPromote, kCpuOps | kXlaOps,
     "cat index_copy stack"},
    {CastPolicy::kPromote, kXlaOps,
     "index_copy.dimname"},
    {CastPolicy::kBanned, kCudaLikeOps,
     "binary_cross_entropy"},
};

// Real ops whose names are close to listed ones, and so are not misspellings.
inline constexpr std::string_view kLookalikeOps =
    "_adaptive_avg_pool2d _adaptive_avg_pool3d _ctc_loss _dimV _linalg_eigh _linalg_eigvals "
    "_linalg_svd _log_softmax _stack acosh adaptive_avg_pool1d adaptive_avg_pool2d "
    "adaptive_max_pool1d adaptive_max_pool2d add amin arccos arcsin arctan2 asinh atan atanh "
    "avg_pool1d avg_pool2d celu cos det dstack elu exp2 fft_hfft2 fft_hfftn fft_ihfft2 "
    "fft_ihfftn frexp gelu histc hstack isin isinf istft ldexp linalg_lu linalg_pinv logit mH "
    "mT max_pool1d msort nansum nll_loss_nd normal reflection_pad3d relu6 rrelu selu sin sinc "
    "smm sqrt std sub tanh trapz vstack xlogy";

// Overloads with an `out` argument whose names do not show it.
inline constexpr std::string_view kOtherOutOverloads =
    "_linalg_det.result _linalg_eigh.eigenvalues _linalg_slogdet.sign _linalg_solve_ex.result "
    "_linalg_svd.U geqrf.a kthvalue.values linalg_cholesky_ex.L linalg_eigh.eigvals "
    "linalg_inv_ex.inverse linalg_svd.U max.dim_max median.dim_values min.dim_min mode.values "
    "nanmedian.dim_values sort.values sort.values_stable svd.U topk.values triangular_solve.X "
    "xlogy.OutScalar_Other xlogy.OutScalar_Self xlogy.OutTensor";
// clang-format on

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_VOCABULARY_OP_TABLES_H_
