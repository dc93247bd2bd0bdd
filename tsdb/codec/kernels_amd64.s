#include "textflag.h"

// Each loop takes eight numbers at a time, and then the CX left over under the mask K1.
#define MASK_REST \
	MOVL  $1, AX     \
	SHLXL CX, AX, AX \
	DECL  AX         \
	KMOVW AX, K1

#define UNPACK \
	VPERMB  (SI), Z1, Z0 \
	VPSRLVQ Z2, Z0, Z0   \
	VPANDQ  Z3, Z0, Z0   \
	VPADDQ  Z4, Z0, Z0

// func unpackAVX512(dst []int64, packed *byte, l *layout, width int, mask uint64, base int64)
TEXT ·unpackAVX512(SB), NOSPLIT, $0-64
	MOVQ         dst_base+0(FP), DI
	MOVQ         dst_len+8(FP), CX
	MOVQ         packed+24(FP), SI
	MOVQ         l+32(FP), AX
	MOVQ         width+40(FP), BX
	VMOVDQU64    (AX), Z1
	VMOVDQU64    64(AX), Z2
	VPBROADCASTQ mask+48(FP), Z3
	VPBROADCASTQ base+56(FP), Z4
	JMP          test

loop:
	UNPACK
	VMOVDQU64 Z0, (DI)
	ADDQ      BX, SI
	ADDQ      $64, DI
	SUBQ      $8, CX

test:
	CMPQ CX, $8
	JGT  loop
	MASK_REST
	UNPACK
	VMOVDQU64 Z0, K1, (DI)
	VZEROUPPER
	RET

// Sums within the vector by adding it to itself moved up 1, 2 and 4 lanes.
// Z1 holds the running total, which only one addition a round has to wait for.
#define ACCUMULATE \
	VPMULLQ Z2, Z0, Z0     \
	VALIGNQ $7, Z3, Z0, Z5 \
	VPADDQ  Z5, Z0, Z0     \
	VALIGNQ $6, Z3, Z0, Z5 \
	VPADDQ  Z5, Z0, Z0     \
	VALIGNQ $4, Z3, Z0, Z5 \
	VPADDQ  Z5, Z0, Z0     \
	VPERMQ  Z0, Z4, Z5     \
	VPADDQ  Z1, Z0, Z0     \
	VPADDQ  Z5, Z1, Z1

// func accumulateAVX512(steps []int64, start, unit int64)
TEXT ·accumulateAVX512(SB), NOSPLIT, $0-40
	MOVQ         steps_base+0(FP), DI
	MOVQ         steps_len+8(FP), CX
	VPBROADCASTQ start+24(FP), Z1
	VPBROADCASTQ unit+32(FP), Z2
	VPXORQ       Z3, Z3, Z3
	MOVQ         $7, AX
	VPBROADCASTQ AX, Z4
	JMP          test

loop:
	VMOVDQU64 (DI), Z0
	ACCUMULATE
	VMOVDQU64 Z0, (DI)
	ADDQ      $64, DI
	SUBQ      $8, CX

test:
	CMPQ CX, $8
	JGT  loop
	MASK_REST
	VMOVDQU64.Z (DI), K1, Z0
	ACCUMULATE
	VMOVDQU64   Z0, K1, (DI)
	VZEROUPPER
	RET

// func convertAVX512(dst []float64, digits []int64)
TEXT ·convertAVX512(SB), NOSPLIT, $0-48
	MOVQ dst_base+0(FP), DI
	MOVQ digits_base+24(FP), SI
	MOVQ digits_len+32(FP), CX
	JMP  test

loop:
	VCVTQQ2PD (SI), Z0
	VMOVUPD   Z0, (DI)
	ADDQ      $64, SI
	ADDQ      $64, DI
	SUBQ      $8, CX

test:
	CMPQ CX, $8
	JGT  loop
	MASK_REST
	VMOVDQU64.Z (SI), K1, Z0
	VCVTQQ2PD   Z0, Z0
	VMOVUPD     Z0, K1, (DI)
	VZEROUPPER
	RET

// func scaleAVX512(dst []float64, digits []int64, power float64)
TEXT ·scaleAVX512(SB), NOSPLIT, $0-56
	MOVQ         dst_base+0(FP), DI
	MOVQ         digits_base+24(FP), SI
	MOVQ         digits_len+32(FP), CX
	VBROADCASTSD power+48(FP), Z1
	JMP          test

loop:
	VCVTQQ2PD (SI), Z0
	VDIVPD    Z1, Z0, Z0
	VMOVUPD   Z0, (DI)
	ADDQ      $64, SI
	ADDQ      $64, DI
	SUBQ      $8, CX

test:
	CMPQ CX, $8
	JGT  loop
	MASK_REST
	VMOVDQU64.Z (SI), K1, Z0
	VCVTQQ2PD   Z0, Z0
	VDIVPD      Z1, Z0, Z0
	VMOVUPD     Z0, K1, (DI)
	VZEROUPPER
	RET

// Leaves the digits in Z2, and clears the zero flag if any is too large or does not give its value back.
#define UNSCALE \
	VMULPD    Z1, Z0, Z2     \
	VCVTPD2QQ Z2, Z2         \
	VCVTQQ2PD Z2, Z3         \
	VDIVPD    Z1, Z3, Z3     \
	VPCMPQ    $4, Z0, Z3, K2 \
	VPABSQ    Z2, Z3         \
	VPCMPUQ   $5, Z4, Z3, K3 \
	KORTESTB  K2, K3

// func unscaleAVX512(digits []int64, vs []float64, power float64, limit uint64) bool
TEXT ·unscaleAVX512(SB), NOSPLIT, $0-65
	MOVQ         digits_base+0(FP), DI
	MOVQ         vs_base+24(FP), SI
	MOVQ         vs_len+32(FP), CX
	VBROADCASTSD power+48(FP), Z1
	VPBROADCASTQ limit+56(FP), Z4
	JMP          test

loop:
	VMOVUPD   (SI), Z0
	UNSCALE
	JNE       done
	VMOVDQU64 Z2, (DI)
	ADDQ      $64, SI
	ADDQ      $64, DI
	SUBQ      $8, CX

test:
	CMPQ CX, $8
	JGT  loop
	MASK_REST
	VMOVUPD.Z (SI), K1, Z0
	UNSCALE
	VMOVDQU64 Z2, K1, (DI)

done:
	SETEQ ret+64(FP)
	VZEROUPPER
	RET
