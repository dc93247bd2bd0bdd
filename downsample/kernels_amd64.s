#include "textflag.h"

#define LESS $0x11

// func skipRisesAVX2(after, before []float64) int
TEXT ·skipRisesAVX2(SB), NOSPLIT, $0-56
	MOVQ after_base+0(FP), SI
	MOVQ after_len+8(FP), CX
	MOVQ before_base+24(FP), DI
	ANDQ $-8, CX
	XORQ AX, AX

loop:
	CMPQ    AX, CX
	JEQ     done
	VMOVUPD (SI)(AX*8), Y0
	VMOVUPD 32(SI)(AX*8), Y1
	VCMPPD  LESS, (DI)(AX*8), Y0, Y0
	VCMPPD  LESS, 32(DI)(AX*8), Y1, Y1
	VORPD   Y0, Y1, Y0
	VTESTPD Y0, Y0
	JNE     done
	ADDQ    $8, AX
	JMP     loop

done:
	MOVQ AX, ret+48(FP)
	VZEROUPPER
	RET

// func tallyAVX2(sums, lost, counts, values []float64) int
TEXT ·tallyAVX2(SB), NOSPLIT, $0-104
	MOVQ         sums_base+0(FP), R8
	MOVQ         lost_base+24(FP), R9
	MOVQ         counts_base+48(FP), R10
	MOVQ         values_base+72(FP), SI
	MOVQ         values_len+80(FP), CX
	ANDQ         $-4, CX
	MOVQ         CX, ret+96(FP)
	MOVQ         $0x7ff0000000000002, AX // a stale marker
	VMOVQ        AX, X6
	VPBROADCASTQ X6, Y6
	MOVQ         $0x3ff0000000000000, AX // 1
	VMOVQ        AX, X7
	VPBROADCASTQ X7, Y7

	// Backwards, a marker becoming a value of 0 and a count of 0.
loop:
	SUBQ     $4, CX
	JLT      done
	VMOVUPD  (SI)(CX*8), Y0
	VPCMPEQQ Y6, Y0, Y1
	VANDNPD  Y0, Y1, Y0
	VANDNPD  Y7, Y1, Y1
	VADDPD   (R10)(CX*8), Y1, Y1
	VMOVUPD  Y1, (R10)(CX*8)

	// AddExactly, with a in Y1 and b in Y0.
	VMOVUPD (R8)(CX*8), Y1
	VADDPD  Y0, Y1, Y2
	VMOVUPD Y2, (R8)(CX*8)
	VSUBPD  Y1, Y2, Y3
	VSUBPD  Y3, Y2, Y2
	VSUBPD  Y2, Y1, Y1
	VSUBPD  Y3, Y0, Y0
	VADDPD  Y0, Y1, Y0
	VADDPD  (R9)(CX*8), Y0, Y0
	VMOVUPD Y0, (R9)(CX*8)
	JMP     loop

done:
	VZEROUPPER
	RET
