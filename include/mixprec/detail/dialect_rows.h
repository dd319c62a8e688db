// The ops of ONNX's default domain, up to opset 29, those that onnxruntime's fusions make, and the
// primitives of JAX 0.9 to 0.12, classified from their definitions. dialects.h reads these rows.
#ifndef MIXPREC_DETAIL_DIALECT_ROWS_H_
#define MIXPREC_DETAIL_DIALECT_ROWS_H_

#include <cstdint>
#include <string_view>

#include "mixprec/op_facts.h"

namespace mixprec::detail::dialect {

struct Rows {
  OpClass op_class;
  RangeEffect range;
  std::uint32_t kept_inputs;
  // Each op is followed by a space. After `=` comes its OpFacts::like.
  std::string_view ops;
  std::uint32_t mask_inputs = 0;
};

inline constexpr OpClass kProduct = OpClass::kProduct;
inline constexpr OpClass kWide = OpClass::kWide;
inline constexpr OpClass kFollows = OpClass::kFollows;
inline constexpr OpClass kMoves = OpClass::kMoves;
inline constexpr OpClass kReads = OpClass::kReads;
inline constexpr OpClass kKeeps = OpClass::kKeeps;
inline constexpr RangeEffect kPlain = RangeEffect::kPlain;
inline constexpr RangeEffect kGrows = RangeEffect::kGrows;
inline constexpr RangeEffect kBounds = RangeEffect::kBounds;
inline constexpr RangeEffect kInverts = RangeEffect::kInverts;
inline constexpr RangeEffect kMultiplies = RangeEffect::kMultiplies;
inline constexpr RangeEffect kDivides = RangeEffect::kDivides;
inline constexpr RangeEffect kTakesAngle = RangeEffect::kTakesAngle;

inline constexpr std::string_view kOnnxPrefix = "onnx::";
inline constexpr std::string_view kOnnxRuntimePrefix = "com.microsoft::";
inline constexpr std::string_view kJaxPrefix = "jax::";

// clang-format off
inline constexpr Rows kOnnx[] = {
  {kProduct, kPlain, 0,
   "CausalConvWithState=conv1d,convolution "
   "Conv=conv2d,conv1d,conv3d,convolution "
   "ConvTranspose=conv_transpose2d,conv_transpose1d,conv_transpose3d,convolution Einsum=einsum "
   "GRU=gru,gru_cell GroupedMatMul=_grouped_mm LSTM=lstm,lstm_cell "
   "MatMul=linear,matmul,mm,bmm RNN=rnn_tanh,rnn_relu "},
  {kProduct, kPlain, 0b100,
   "DeformConv "},
  {kProduct, kPlain, 0,
   "Attention=scaled_dot_product_attention ", 1U << 3U},
  {kProduct, kPlain, 0,
   "Gemm=linear,addmm,mm ", 1U << 2U},
  {kWide, kGrows, 0,
   "Cosh=cosh CumProd=cumprod Det=linalg_det Exp=exp Expm1=expm1 Pow=pow ReduceProd=prod "
   "ReduceSumSquare Sinh=sinh "},
  {kWide, kInverts, 0,
   "Reciprocal=reciprocal "},
  {kWide, kBounds, 0,
   "Acos=acos Asin=asin GroupNormalization=group_norm InstanceNormalization=instance_norm LRN "
   "LayerNormalization=layer_norm Log1p=log1p Log=log LogCumSumExp=logcumsumexp "
   "LogSoftmax=log_softmax LpNormalization MeanVarianceNormalization "
   "NegativeLogLikelihoodLoss=nll_loss RMSNormalization=rms_norm ReduceLogSum "
   "ReduceLogSumExp=logsumexp SimplifiedLayerNormalization=rms_norm Softmax=softmax "
   "SoftmaxCrossEntropyLoss=cross_entropy_loss "},
  {kWide, kPlain, 0,
   "CumSum=cumsum DFT=fft_fft GlobalLpPool LpPool Mod=remainder,fmod ReduceL1=norm "
   "ReduceL2=norm,linalg_vector_norm ReduceSum=sum STFT=stft Softplus=softplus Tan=tan "},
  // PyTorch rounds a GELU once. ONNX defines it step by step, and in 16 bits 1 + erf cancels.
  {kWide, kBounds, 0,
   "Erf=erf "},
  {kWide, kPlain, 0,
   "Gelu=gelu "},
  {kFollows, kPlain, 0,
   "Abs=abs Add=add AveragePool=avg_pool2d,avg_pool1d,avg_pool3d BatchNormalization=batch_norm "
   "Celu=celu Clip=clamp,hardtanh Col2Im=col2im Elu=elu GeGLU "
   "GlobalAveragePool=adaptive_avg_pool2d GlobalMaxPool=adaptive_max_pool2d HardSwish=hardswish "
   "LeakyRelu=leaky_relu Max=maximum MaxPool=max_pool2d,max_pool1d,max_pool3d Mean Min=minimum "
   "Mish=mish Neg=neg PRelu=prelu ReduceMax=amax ReduceMean=mean ReduceMin=amin Relu=relu "
   "RotaryEmbedding Scatter=scatter ScatterElements=scatter,scatter_add ScatterND=index_put "
   "Selu=selu Shrink=softshrink Sqrt=sqrt Sub=sub Sum=add SwiGLU Swish=silu "
   "ThresholdedRelu=threshold "},
  {kFollows, kMultiplies, 0,
   "Mul=mul "},
  {kFollows, kDivides, 0,
   "Div=div "},
  {kFollows, kBounds, 0,
   "Acosh=acosh Asinh=asinh Atan=atan Atanh=atanh HardSigmoid=hardsigmoid "
   "Sigmoid=sigmoid Sign=sign Softsign Tanh=tanh "},
  {kFollows, kTakesAngle, 0,
   "Cos=cos Sin=sin "},
  // Coordinates, scales and ratios stay as they are.
  {kFollows, kPlain, 0b110,
   "Dropout=dropout GridSample=grid_sampler MaxRoiPool "
   "Resize=upsample_nearest2d,upsample_bilinear2d RoiAlign Upsample=upsample_nearest2d "},
  {kMoves, kPlain, 0,
   "CenterCropPad Compress Concat=cat DepthToSpace=pixel_shuffle Expand=expand Flatten=flatten "
   "Gather=embedding,index_select GatherElements=gather GatherND=index Identity "
   "MaxUnpool=max_unpool2d Pad=pad Reshape=reshape ReverseSequence Slice=slice "
   "SpaceToDepth=pixel_unshuffle Split=split Squeeze=squeeze TensorScatter Tile=tile "
   "Transpose=transpose,permute Trilu=triu,tril Unsqueeze=unsqueeze Where=where "},
  {kReads, kPlain, 0,
   "Cast IsInf IsNaN Shape Size "},
  // Rounding an input of these could change a choice, an index or a count.
  {kKeeps, kBounds, 0,
   "AffineGrid ArgMax ArgMin Bernoulli Ceil Equal Floor Greater GreaterOrEqual Hardmax Less "
   "LessOrEqual Multinomial NonMaxSuppression NonZero OneHot Range Round TopK Unique "},
  // No rule may cast the input, since its bits are the result.
  {kKeeps, kBounds, 0b1,
   "BitCast "},
  // Sources, control flow, containers, quantised types, recurrent state, integers and text.
  {kKeeps, kPlain, 0,
   "And BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor BlackmanWindow CastLike "
   "ConcatFromSequence Constant ConstantOfShape ConvInteger DequantizeLinear DequantizePacked "
   "DynamicQuantizeLinear EyeLike HammingWindow HannWindow If ImageDecoder LinearAttention Loop "
   "MatMulInteger MelWeightMatrix Not Optional OptionalGetElement OptionalHasElement Or Pack "
   "QLinearConv QLinearMatMul QuantizeLinear RandomNormal RandomNormalLike RandomUniform "
   "RandomUniformLike RegexFullMatch Scan SequenceAt SequenceConstruct SequenceEmpty "
   "SequenceErase SequenceInsert SequenceLength SequenceMap SplitToSequence StringConcat "
   "StringNormalizer StringSplit TfIdfVectorizer Unpack Xor "},
};

inline constexpr Rows kOnnxRuntime[] = {
  {kProduct, kPlain, 0,
   "FusedConv=conv2d,conv1d,conv3d,convolution FusedMatMul=linear,matmul,mm,bmm "
   "GemmFastGelu=linear MatMulBnb4=linear MatMulNBits=linear "
   "TransposeMatMul=linear,matmul,mm,bmm "},
  {kProduct, kPlain, 0,
   "FusedGemm=linear,addmm,mm ", 1U << 2U},
  {kProduct, kPlain, 0,
   "Attention=scaled_dot_product_attention MultiHeadAttention=scaled_dot_product_attention ",
   1U << 5U},
  {kProduct, kPlain, 0b11U << 12U,
   "GroupQueryAttention=scaled_dot_product_attention ", 1U << 10U},
  {kWide, kBounds, 0,
   "BiasSoftmax=softmax EmbedLayerNormalization=layer_norm GroupNorm=group_norm "
   "SkipGroupNorm=group_norm SkipLayerNormalization=layer_norm "
   "SkipSimplifiedLayerNormalization=rms_norm "},
  {kFollows, kPlain, 0,
   "BiasAdd=add BiasGelu=gelu BiasSplitGelu=gelu FastGelu=gelu Gelu=gelu QuickGelu=silu "
   "RotaryEmbedding "},
};

inline constexpr Rows kJax[] = {
  {kProduct, kPlain, 0,
   "conv_general_dilated=conv2d,conv1d,conv3d,convolution "
   "dot_general=linear,matmul,mm,bmm,einsum ragged_dot_general=_grouped_mm "},
  {kWide, kGrows, 0,
   "cosh=cosh cumprod=cumprod exp2=exp2 exp2m1 exp=exp expm1=expm1 fma fmuladd integer_pow=pow "
   "one_minus_square polynomial pow=pow reduce_prod=prod sinh=sinh square=square,pow "},
  {kWide, kInverts, 0,
   "rsqrt=rsqrt "},
  {kWide, kBounds, 0,
   "acos=acos acospi asin=asin asinpi atan2=atan2 atan2pi cumlogsumexp=logcumsumexp "
   "erf_inv=erfinv log1p=log1p log2=log2 log2p1 log=log "},
  {kWide, kPlain, 0,
   "bessel_i0e bessel_i1e cumsum=cumsum digamma=digamma igamma=igamma igamma_grad_a "
   "igammac=igammac lgamma=lgamma polygamma=polygamma reduce_sum=sum,mean "
   "reduce_window_sum=avg_pool2d regularized_incomplete_beta rem=fmod tan=tan tanpi zeta "},
  {kFollows, kPlain, 0,
   "abs=abs add=add add_any=add cbrt clamp=clamp cummax=cummax cummin=cummin max=maximum "
   "min=minimum neg=neg reduce_max=amax reduce_min=amin reduce_window_max=max_pool2d "
   "reduce_window_min sqrt=sqrt sub=sub "},
  {kFollows, kMultiplies, 0,
   "mul=mul "},
  {kFollows, kDivides, 0,
   "div=div "},
  {kFollows, kBounds, 0,
   "acosh=acosh asinh=asinh atan=atan atanh=atanh atanpi erf=erf erfc=erfc logistic=sigmoid "
   "sign=sign tanh=tanh "},
  {kFollows, kTakesAngle, 0,
   "cos=cos cospi sin=sin sinpi "},
  // These only move data, but their gradients are sums, so a cast must not come before them.
  {kFollows, kPlain, 0,
   "broadcast_in_dim=expand gather=embedding,index tile=tile "},
  {kMoves, kPlain, 0,
   "concatenate=cat copy dynamic_slice dynamic_update_slice name pad=pad reshape=reshape rev=flip select_n=where "
   "sharding_constraint slice=slice split=split squeeze=squeeze stack=stack stop_gradient "
   "transpose=transpose,permute unstack=unbind "},
  {kReads, kPlain, 0,
   "convert_element_type is_finite "},
  // Rounding an input of these could change a choice, an index or a count.
  {kKeeps, kBounds, 0,
   "approx_top_k argmax argmin ceil eq eq_to floor ge gt le le_to lt lt_to ne nextafter round "},
  // No rule may cast the input, since its bits are the result.
  {kKeeps, kBounds, 0b1,
   "bitcast_convert_type "},
  // Calls and control flow, and ops that carry a typed function of their own.
  {kKeeps, kPlain, 0,
   "call call_exported call_hi_primitive call_hi_primitive_linearized closed_call composite cond "
   "cudnn_fusion custom_jvp_call custom_jvp_call_jaxpr custom_lin custom_linear_solve "
   "custom_partitioning custom_transpose_call custom_vjp_call custom_vmap_call eval_jaxpr jit "
   "linear_call reduce reduce_window remat2 remat_opt run_state scan scatter scatter-add "
   "scatter-max scatter-min scatter-mul scatter-sub select_and_gather_add select_and_scatter "
   "select_and_scatter_add shard_map sort top_k while xla_metadata_call xla_pmap "},
  // Linear algebra, complex numbers and kernels with fixed types.
  {kKeeps, kPlain, 0,
   "cholesky cholesky_update complex conj dot_general_ext dot_product_attention_bwd "
   "dot_product_attention_bwd_wrapper dot_product_attention_fp8_bwd "
   "dot_product_attention_fp8_bwd_wrapper dot_product_attention_fp8_fwd "
   "dot_product_attention_fp8_fwd_wrapper dot_product_attention_fwd "
   "dot_product_attention_fwd_wrapper eig eigh ffi_call fft geqp3 geqrf hessenberg "
   "householder_product imag lu lu_pivots_to_permutation ormqr qr real reduce_precision "
   "scaled_dot scaled_matmul scaled_matmul_wrapper schur svd symmetric_product triangular_solve "
   "tridiagonal tridiagonal_solve "},
  // Devices and collectives.
  {kKeeps, kPlain, 0,
   "all_gather all_gather_done all_gather_invariant all_gather_reduced all_gather_reduced_start "
   "all_gather_start all_to_all all_to_all_done all_to_all_start axis_index core_map device_put "
   "dynamic_update_slice_async_done dynamic_update_slice_async_start full_to_shard "
   "global_array_to_host_local_array host_local_array_to_global_array inspect_sharding "
   "layout_constraint pbroadcast pbroadcast_done pbroadcast_dynamic pbroadcast_start pgather "
   "platform_index pmax pmax_scatter pmin pmin_scatter ppermute ppermute_done ppermute_start "
   "precv preduced psend psum psum_done psum_invariant psum_invariant_start psum_start pvary "
   "pxor ragged_all_to_all reduce_scatter reduce_scatter_done reduce_scatter_start "
   "reduced_vary_cast reduced_vary_cast_p relayout reshard shard_to_full unreduced_pmax "
   "unreduced_pmin unreduced_psum unreduced_psum_start unreduced_reduce_scatter "
   "unreduced_reduce_scatter_start vary_unreduced_cast vary_unreduced_cast_p "
   "with_memory_space_constraint xla_metadata_value "},
  // Sources, state, effects and integers.
  {kKeeps, kPlain, 0,
   "accum_grad_in_ref addupdate after_all and box_get box_set broadcast_to check clz "
   "create_linear create_token dce_sink debug_callback debug_print dim_as_value dimension_size "
   "empty empty2 empty_ref free_ref freeze from_edtype get io_callback iota iota_2x32_shape "
   "log_extend log_read mulhi new_box new_log new_ref not optimization_barrier or philox2x32 "
   "philox4x32 pin population_count pure_callback random_bits random_clone random_fold_in "
   "random_gamma random_gamma_grad random_poisson random_seed random_split random_unwrap "
   "random_wrap raw_bits reduce_and reduce_or reduce_xor rng_bit_generator rng_uniform "
   "shape_assertion shift_left shift_right_arithmetic shift_right_logical stage swap "
   "threefry2x32 threefry4x32 tie to_edtype unpin unreachable xor zeros_like "},
};
// clang-format on

}  // namespace mixprec::detail::dialect

#endif  // MIXPREC_DETAIL_DIALECT_ROWS_H_
